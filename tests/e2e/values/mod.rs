//! A value, a frame or a hit is right, or is marked unavailable.

mod byte_order;
mod cpp;
mod debug_info;
mod folded;
mod futures;
mod generated;
mod go;
mod returns;
mod separate_debug_info;
mod stacks;
mod tasks;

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

/// The program has printed lines of an expression, a tab and its value.
#[track_caller]
fn assert_shown_as_printed(scratch: &Scratch, moment: &str) {
    let printed = scratch.replay("run.ttd").stdout;
    let expected = Vec::from_iter(printed.lines().map(|line| line.split_once('\t').unwrap()));
    let words = Vec::from_iter([moment].into_iter().chain(expected.iter().map(|it| it.0)));
    let values = &ask(scratch, "show", &words).success().json()["values"];
    let wrong = expected.iter().filter(|(expression, value)| values[expression] != *value);
    let wrong =
        Vec::from_iter(wrong.map(|it| format!("{} is {}, not {}", it.0, it.1, values[it.0])));
    assert!(!expected.is_empty() && wrong.is_empty(), "{wrong:#?}");
}
