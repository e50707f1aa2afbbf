//! `ttd show` and `ttd hits`.

mod against_gdb;
mod call_tree;
mod failure;
mod first_fault;
mod words;

use serde_json::Value;

use crate::harness::Scratch;

/// `ttd COMMAND --json run.ttd WORDS`.
#[track_caller]
fn ask(scratch: &Scratch, command: &str, words: &[&str]) -> Value {
    scratch.ttd(&[command, "--json", "run.ttd"]).args(words).run().success().json()
}
