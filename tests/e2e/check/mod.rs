//! `ttd check`.

mod races;
