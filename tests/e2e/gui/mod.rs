//! The window, on real recordings: driven through its accessibility tree, and as a real X client.

mod anomalies;
mod comparing;
mod debugging;
mod failure;
mod opening;
mod real_window;
mod screen;
mod stateful;

use screen::Screen;

use crate::diff::{build_sample, record};
use crate::harness::{Scratch, marker_line, repository_path};

const PAIR: [&str; 2] = ["failing.ttd", "passing.ttd"];

fn record_the_demo() -> Scratch {
    let (scratch, _) = build_sample("tomorrow.c");
    record(&scratch, PAIR[0], "./tomorrow 2000-02-28 2000-02-29");
    record(&scratch, PAIR[1], "./tomorrow 2024-02-28 2024-02-29");
    scratch
}

/// The failing run crashes.
fn record_the_ledger() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/gui/ledger.c"), &["-g", "-O0"]);
    record(&scratch, PAIR[0], "./ledger 7");
    record(&scratch, PAIR[1], "./ledger 9");
    scratch
}

fn ledger_line(marker: &str) -> u32 {
    marker_line(repository_path("tests/e2e/gui/ledger.c"), marker)
}
