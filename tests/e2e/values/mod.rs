//! A value, a frame or a hit is right, or is marked unavailable.

mod byte_order;
mod debug_info;
mod folded;
mod futures;
mod generated;
mod returns;
mod stacks;

use serde_json::Value;

use crate::harness::{Outcome, Scratch};

/// Builds `program` with a compiler and its flags, and records it as `run.ttd`. It may fail.
#[track_caller]
fn record(file: &str, source: &str, recipe: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write(file, source);
    let mut words = recipe.split_whitespace();
    let compiler = scratch.command(words.next().unwrap());
    compiler.args(["-g", "-o", "program", file]).args(words).run().success();
    scratch.record("run.ttd", &["./program"]).run();
    scratch
}

/// `ttd COMMAND --json run.ttd WORDS`.
fn ask(scratch: &Scratch, command: &str, words: &[&str]) -> Outcome {
    scratch.ttd(&[command, "--json", "run.ttd"]).args(words).run()
}

/// The first expression's value at each hit. `words` are a place, and then expressions and flags.
#[track_caller]
fn hits(scratch: &Scratch, words: &[&str]) -> Vec<String> {
    let document = ask(scratch, "hits", words).success().json();
    let value = |hit: &Value| hit["values"][words[1]].as_str().unwrap().to_owned();
    document["hits"].as_array().unwrap().iter().map(value).collect()
}

/// `FILE:LINE` for a marker.
#[track_caller]
fn marked(scratch: &Scratch, file: &str, marker: &str) -> String {
    format!("{file}:{}", crate::harness::marker_line(scratch.path(file), marker))
}
