//! `ttd try`: what came of changing a run.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_text::Untrusted;
use ttd_trace_format::{Ending, Position};

use super::{AsText, Location, Remark};

/// A changed run, beside the recorded one.
#[derive(Serialize, JsonSchema)]
pub struct Tried {
    /// Of the process that was changed.
    pub ending: TriedEnding,
    /// The exit status, or the signal's number. Null if the run is inconclusive.
    pub status: Option<u8>,
    /// Why it is inconclusive.
    pub reason: Option<Untrusted>,
    /// All that the changed run wrote, from its start.
    pub stdout: Untrusted,
    pub stderr: Untrusted,
    /// Whether one of those was longer than 64 MiB, and is cut there.
    pub output_cut_short: bool,
    /// The moment that was asked for.
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    pub changes: Vec<MadeChange>,
    pub recorded: RecordedOutcome,
    /// The file that holds the changed run.
    pub trace: Option<String>,
    #[serde(skip)]
    pub has_other_processes: bool,
    /// Of the selected function.
    #[serde(skip)]
    pub is_optimised: bool,
    #[serde(skip)]
    pub remarks: Vec<Remark>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TriedEnding {
    Exited,
    Signal,
    Inconclusive,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum MadeChange {
    Set {
        expression: Untrusted,
        before: Untrusted,
        after: Untrusted,
    },
    Flip {
        /// Of the branch.
        position: AsText<Position>,
        /// Which of the line's branches it is, from 1.
        branch: usize,
        /// How many the line has.
        branches: usize,
        column: Option<u32>,
    },
    Return {
        value: Option<Untrusted>,
    },
}

/// How the changed process compares with the recorded one.
#[derive(Serialize, JsonSchema)]
pub struct RecordedOutcome {
    pub same_ending: bool,
    pub same_stdout: bool,
    pub same_stderr: bool,
    #[serde(skip)]
    pub ending: Ending,
    /// In standard output and in standard error.
    #[serde(skip)]
    pub differences: [Option<OutputDifference>; 2],
}

pub struct OutputDifference {
    /// The first that differs, from 1.
    pub line: usize,
    pub recorded: DifferingLines,
    pub changed: DifferingLines,
}

pub struct DifferingLines {
    pub first: Vec<Untrusted>,
    /// How many follow those.
    pub more: usize,
}
