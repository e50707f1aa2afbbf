//! `cargo test --test faults`: the parts of the benchmark that need neither a compiler nor `ttd`.

#![allow(dead_code, reason = "the benchmark uses the rest of its modules")]

#[path = "../answer.rs"]
mod answer;
#[path = "../case.rs"]
mod case;
#[path = "../fit.rs"]
mod fit;
#[path = "../plant/grammar.rs"]
mod grammar;
#[path = "../logit.rs"]
mod logit;
#[path = "../mutation/mod.rs"]
mod mutation;
#[path = "../program.rs"]
mod program;
#[path = "../ranks.rs"]
mod ranks;
#[path = "../table.rs"]
mod table;
#[path = "../weights_file.rs"]
mod weights_file;

mod edits;
mod figures;
mod inputs;
