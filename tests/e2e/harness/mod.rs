//! What the end-to-end tests are built from: a scratch folder, commands that cannot hang, and
//! source lines found by marker comments.
//!
//! ```ignore
//! let scratch = Scratch::new();
//! let source = scratch.write("fail.c", "int main(void) {\n return 3; // @exit\n}\n");
//! scratch.compile("fail.c", &["-O0"]);
//! scratch.record("run.ttd", &["./fail"]).run().expect_status(3);
//! let shown = scratch.ttd(&["show", "--json", "run.ttd", "failure"]).run().success().json();
//! assert_eq!(shown["line"], marker_line(&source, "exit"));
//! ```
//!
//! Everything here panics on failure, with the command and its output in the message.

#![allow(dead_code, unused_imports, reason = "each test binary uses a part of the harness")]

mod invocation;
mod scratch;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use invocation::{Invocation, Outcome, Running};
pub use scratch::Scratch;

/// The binary under test.
pub const TTD: &str = env!("CARGO_BIN_EXE_ttd");

/// How long anything may take. It only catches hangs, so it allows for a slow, loaded machine.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// A path below the root of the repository, such as `samples/figure3.c`.
pub fn repository_path(relative: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

/// The number, from 1, of the one line of `source` that holds the word `@marker`.
#[track_caller]
pub fn marker_line(source: impl AsRef<Path>, marker: &str) -> u32 {
    let source = source.as_ref();
    let text = std::fs::read_to_string(source)
        .unwrap_or_else(|error| panic!("cannot read {}: {error}", source.display()));
    let is_marked =
        |line: &str| line.split_whitespace().any(|w| w.strip_prefix('@') == Some(marker));
    let lines: Vec<u32> =
        (1..).zip(text.lines()).filter(|(_, line)| is_marked(line)).map(|(n, _)| n).collect();
    match lines[..] {
        [line] => line,
        _ => panic!("{} should have one @{marker}, but has it on {lines:?}", source.display()),
    }
}

/// Polls `condition` until it holds, for at most [`TIMEOUT`].
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(holds_by(Instant::now() + TIMEOUT, condition), "timed out waiting until {what}");
}

fn holds_by(deadline: Instant, mut condition: impl FnMut() -> bool) -> bool {
    while !condition() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    true
}
