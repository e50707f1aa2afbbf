//! `ttd history` and its subcommands. Times are seconds, and moments are seconds since 1970.

mod build;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_history::{SaveId, SaveTimeline, Score, Store};
use ttd_text::Untrusted;

use super::diff::Diff;

/// A history, with all that is read from it.
pub struct Summary {
    pub store: Store,
    pub timeline: SaveTimeline,
    pub scores: Vec<Score>,
}

/// One history, or several with their sum.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Listing {
    One(History),
    Several { histories: Vec<History>, overview: Overview },
}

#[derive(Serialize, JsonSchema)]
pub struct History {
    pub format: u32,
    pub name: Untrusted,
    pub overview: Overview,
    /// From the worst to the best.
    pub levels: Vec<Untrusted>,
    pub snapshots: Vec<RankedSave>,
    /// One entry for each test of each fault.
    pub faults: Vec<Fault>,
    pub analysers: Vec<AnalyserScore>,
}

#[derive(Serialize, JsonSchema)]
pub struct Overview {
    pub snapshots: usize,
    pub mean_interval: Option<f64>,
    pub total_time: f64,
    pub active_time: f64,
}

#[derive(Serialize, JsonSchema)]
pub struct Save {
    pub id: SaveId,
    pub time: f64,
    /// `pending`, `compile error`, `no tests`, `STAGE: KIND` or `pass`.
    pub level: Untrusted,
    /// A digest of its files.
    #[schemars(with = "Option<String>")]
    pub content: Option<ttd_history::Digest>,
    /// The files that differ from the save before.
    pub changed: Vec<Untrusted>,
    /// How many the build had of each kind.
    #[schemars(with = "BTreeMap<String, usize>")]
    pub errors: BTreeMap<Untrusted, usize>,
    pub passed: usize,
    pub failed: usize,
}

#[derive(Serialize, JsonSchema)]
pub struct RankedSave {
    #[serde(flatten)]
    pub save: Save,
    /// The index of its level in `levels`.
    pub rank: Option<usize>,
}

#[derive(Serialize, JsonSchema)]
pub struct Fault {
    /// Such as `F2`.
    pub id: String,
    pub test: Untrusted,
    pub kind: String,
    /// The save that brought it in.
    pub introduced: Option<SaveId>,
    pub removed: Option<SaveId>,
    pub first_seen: SaveId,
    pub last_good: Option<SaveId>,
    /// Whether it ended because its test was taken away.
    pub test_dropped: bool,
    pub lived: f64,
}

/// What a compiler or an analyser said.
#[derive(Serialize, JsonSchema)]
pub struct Message {
    pub file: Untrusted,
    pub line: u32,
    pub text: Untrusted,
    pub rule: Option<Untrusted>,
}

#[derive(Serialize, JsonSchema)]
pub struct AnalyserScore {
    pub name: Untrusted,
    pub found: usize,
    pub missed: usize,
    pub false_alarms: usize,
    pub saves: usize,
    /// On how many saves it could not be run.
    pub failures: usize,
    pub found_faults: Vec<FoundFault>,
    pub missed_faults: Vec<String>,
    pub false_warnings: Vec<FalseWarning>,
}

#[derive(Serialize, JsonSchema)]
pub struct FoundFault {
    pub fault: String,
    pub warning: Message,
}

#[derive(Serialize, JsonSchema)]
pub struct FalseWarning {
    pub save: SaveId,
    pub warning: Message,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Hunk {
    pub file: Untrusted,
    pub old_line: usize,
    pub line: usize,
    pub removed: Vec<Untrusted>,
    pub added: Vec<Untrusted>,
}

/// One save, with its edit and all its results.
#[derive(Serialize, JsonSchema)]
pub struct SaveDetails {
    #[serde(flatten)]
    pub save: Save,
    pub hunks: Vec<Hunk>,
    pub build: Option<Build>,
    pub tests: Vec<Test>,
    pub analysers: Vec<Analysis>,
}

#[derive(Serialize, JsonSchema)]
pub struct Build {
    pub command: Untrusted,
    pub succeeded: bool,
    pub errors: Vec<BuildError>,
    pub output: Untrusted,
}

#[derive(Serialize, JsonSchema)]
pub struct BuildError {
    pub kind: Untrusted,
    pub message: Message,
}

#[derive(Serialize, JsonSchema)]
pub struct Test {
    pub stage: Untrusted,
    pub test: Untrusted,
    pub outcome: String,
    pub detail: Untrusted,
    pub output: Option<Untrusted>,
}

#[derive(Serialize, JsonSchema)]
pub struct Analysis {
    pub name: Untrusted,
    pub summary: Untrusted,
    pub warnings: Vec<Message>,
    pub output: Untrusted,
}

/// A fault's edit, the hunks of it that matter, and the comparison of its test before and after.
#[derive(Serialize, JsonSchema)]
pub struct FaultDiff {
    pub fault: Fault,
    pub hunks: Vec<Hunk>,
    pub narrowed: Option<Narrowed>,
    pub diff: Option<Diff>,
    /// The save without the fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<SaveId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bad: Option<SaveId>,
    /// The path of the failing run's trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing: Option<Untrusted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passing: Option<Untrusted>,
}

#[derive(Serialize, JsonSchema)]
pub struct Narrowed {
    pub hunks: Vec<Hunk>,
    /// Whether every one of them is needed.
    pub minimal: bool,
    pub trials: usize,
}
