//! `ttd check`, on the programs of `tests/checks/`.

mod heap;
mod races;
