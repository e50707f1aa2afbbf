//! Stored states, the cache, and recordings that start late.

mod cache;
mod compare;
mod late;
mod states;

use serde_json::Value;
use ttd_trace_format::{Position, Trace};

use crate::harness::{Scratch, marker_line, repository_path};

const LONG_LOOP: &str = "tests/benchmark/inputs/long_loop.c";

fn with_long_loop() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(repository_path(LONG_LOOP), &["-O0"]);
    scratch
}

fn line_of(marker: &str) -> u32 {
    marker_line(repository_path(LONG_LOOP), marker)
}

/// Where the first image of a trace has stored states.
fn states_in(scratch: &Scratch, trace: &str) -> Vec<Position> {
    let trace = Trace::open(&scratch.path(trace)).unwrap();
    let image = trace.runs()[0].images.values().next().unwrap();
    image.states().iter().map(|state| state.position).collect()
}

/// `ttd COMMAND --json`, with a cache of the test's own.
fn answer(scratch: &Scratch, command: &[&str]) -> Value {
    let invocation =
        scratch.ttd(command).arg("--json").env("XDG_CACHE_HOME", scratch.path("cache"));
    invocation.run().success().json()
}
