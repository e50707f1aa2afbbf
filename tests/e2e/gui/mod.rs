//! The window, on real recordings: driven through its accessibility tree, and as a real X client.

mod anomalies;
mod calls;
mod cause;
mod comparing;
mod debugging;
mod failure;
mod keyboard;
mod layout;
mod notes;
mod opening;
mod processes;
mod real_window;
mod recording;
mod screen;
mod stateful;
mod workspace;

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

/// Two runs of the demo fail and four pass.
fn record_many_dates() -> Scratch {
    let (scratch, _) = build_sample("tomorrow.c");
    let dates = [
        "2000-02-28 2000-02-29",
        "1900-02-28 1900-03-01",
        "2024-02-28 2024-02-29",
        "2023-02-28 2023-03-01",
        "2000-01-31 2000-02-01",
        "2000-12-31 2001-01-01",
    ];
    scratch.write("list", dates.join("\n"));
    scratch
        .ttd(&["record", "--each", "list", "-o", "runs.ttd", "--", "./tomorrow"])
        .run()
        .success();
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
