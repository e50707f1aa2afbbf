//! `ttd check`, on the programs of `tests/checks/`, and the checks that other commands make.

mod correct_programs;
mod heap;
mod pointers;
mod races;
mod unasked;
