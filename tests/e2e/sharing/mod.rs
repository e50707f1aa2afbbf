//! Traces in bug reports: small, portable, private, and safe to open.

mod credentials;
mod damage;
mod elsewhere;
mod forgery;
mod fuzz_targets;
pub mod intruder;
mod notes;
mod pack;
mod processors;
mod release;
mod sandbox;
mod secrets;
mod session_keys;
mod stored;
mod text;

use std::path::PathBuf;

use crate::harness::{Invocation, Scratch, repository_path};

/// Compiles `text` as `program`.
fn build(text: &str, flags: &[&str]) -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    let source = scratch.write("program.c", text);
    scratch.compile("program.c", flags);
    (scratch, source)
}

/// `ttd pack ARGUMENTS -o bug.ttd`, at a level that takes no time.
fn pack(scratch: &Scratch, arguments: &[&str]) -> Invocation {
    scratch.ttd(&["pack", "--level", "1", "-o", "bug.ttd"]).args(arguments)
}

/// A small trace with most kinds of event.
fn stored_trace() -> PathBuf {
    repository_path("tests/stored/format-1.ttd")
}

/// The damage is seeded. `TTD_DAMAGE_ROUNDS` asks for more of it.
fn rounds(usual: usize) -> usize {
    std::env::var("TTD_DAMAGE_ROUNDS").map_or(usual, |rounds| rounds.parse().unwrap())
}
