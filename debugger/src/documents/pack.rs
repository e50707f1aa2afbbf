//! `ttd pack`: what the sender is about to send.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_text::Untrusted;
use ttd_trace_format::Verdict;

use crate::pack::{InputOutcome, Inventory};

/// What a packed trace holds, and what was overwritten in it.
#[derive(Serialize, JsonSchema)]
pub struct Pack {
    /// The file that was written.
    pub trace: Untrusted,
    pub runs: Vec<PackedRun>,
    pub notes: Vec<Untrusted>,
    /// Those on moments of the runs.
    #[serde(skip)]
    pub moment_notes: Vec<super::note::Note>,
    pub monitors: Vec<Untrusted>,
    pub contents: Inventory,
    pub inputs: Vec<InputOutcome>,
    pub secrets: Secrets,
    /// Overwriting the credentials changed the output or a file.
    #[serde(skip)]
    pub output_was_changed: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct PackedRun {
    pub role: Role,
    /// With any credential in it hidden.
    pub command: Untrusted,
    #[serde(skip)]
    pub ending: Untrusted,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Failing,
    Passing,
}

impl From<Verdict> for Role {
    fn from(verdict: Verdict) -> Self {
        if verdict == Verdict::Fail { Self::Failing } else { Self::Passing }
    }
}

/// The credentials that were found, by where they were.
#[derive(Serialize, JsonSchema)]
pub struct Secrets {
    pub overwritten: Vec<String>,
    /// Those of `overwritten` whose copies could not be looked for.
    pub too_short: Vec<String>,
    pub kept: Vec<String>,
    /// The stored programs and sources that held one.
    pub in_files: BTreeSet<String>,
}
