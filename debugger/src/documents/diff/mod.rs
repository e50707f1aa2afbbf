//! `ttd diff`: where a failing run left a passing one.

mod build;

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::failure_findings::FailureFinding;
use super::{AsText, Location};

/// For how many regions a diagnosis should read operands, unless all are asked for.
pub const OPERAND_REGIONS: u64 = 50;

/// The comparison of a failing run with a passing one.
#[derive(Serialize, JsonSchema)]
pub struct Diff {
    /// Whether the runs had the same ending, verdict, path and output.
    pub same: bool,
    /// The result in a sentence.
    pub summary: Untrusted,
    pub failing: Run,
    pub passing: Run,
    /// The failing run's first fault.
    pub failure: Option<FirstFault>,
    /// Heap errors and races in the failing run, if its failure looks like one of those.
    pub findings: Vec<FailureFinding>,
    pub builds_differ: bool,
    /// Set if the runs are of different tests. The divergences then lie in their matched calls.
    pub two_tests: Option<TwoTests>,
    pub first_divergence: Option<Divergence>,
    /// The last before the failure.
    pub last_divergence: Option<Divergence>,
    /// How many times the paths parted. `divergences` may list fewer.
    pub region_count: u64,
    pub divergences: Vec<Divergence>,
    pub first_value_divergence: Option<Divergence>,
    /// The first byte that differs in what the runs wrote.
    pub output_divergence: Option<Divergence>,
    /// Why the runs cannot be called the same, though no difference is shown.
    pub doubts: Vec<Untrusted>,
    /// Differences that were passed over.
    pub noise: Vec<Divergence>,
    pub values: ValueSearch,
    /// Whether each branch went each way equally often in both.
    pub only_order_differs: bool,
    pub only_failing: Vec<Statement>,
    pub only_passing: Vec<Statement>,
    /// How likely the fault is to be among the first three suspects.
    pub confidence: Confidence,
    /// What would give a better ranking.
    pub advice: Vec<Untrusted>,
    /// From the first suspect to the failure, if a change to it mends the run.
    pub chain: Vec<CausalStep>,
    /// Best first.
    pub suspects: Vec<Suspect>,
    pub what_if: WhatIf,
}

#[derive(Serialize, JsonSchema)]
pub struct Run {
    pub trace: Untrusted,
    /// Its number in the trace, from 1.
    pub run: usize,
    pub command: Vec<Untrusted>,
    pub program: Untrusted,
    /// The number of the process that was compared.
    pub process: usize,
    pub ending: Untrusted,
    /// How many different statements it executed.
    pub statements: usize,
    /// Set with `--call`.
    pub call: Option<Call>,
}

/// The calls that two different tests made to the code under test.
#[derive(Serialize, JsonSchema)]
pub struct TwoTests {
    /// Those that began before the failure.
    pub failing_calls: u64,
    pub passing_calls: u64,
    /// How many pairs were compared. It is 0 if the tests call no function in common.
    pub matched_calls: u64,
    /// The function of the failing test's last call, if that call has no match.
    pub unmatched_last_call: Option<Untrusted>,
}

#[derive(Serialize, JsonSchema)]
pub struct Call {
    pub function: Untrusted,
    /// Which of the function's `count` calls it is.
    pub number: u64,
    pub count: u64,
    pub position: AsText<Position>,
    pub returned: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Statement {
    #[serde(flatten)]
    pub location: Location,
    /// The text of the line.
    pub text: Option<Untrusted>,
    /// Whether the other build has no such statement.
    pub changed: bool,
    pub binary: Option<Untrusted>,
    /// In the binary as it was linked.
    pub address: String,
}

#[derive(Serialize, JsonSchema)]
pub struct FirstFault {
    /// Its `text` is the failure in words, and not that of the line.
    #[serde(flatten)]
    pub statement: Statement,
    pub kind: &'static str,
    pub message: Option<Untrusted>,
    pub position: AsText<Position>,
}

#[derive(Clone, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Divergence {
    Branch(Box<BranchDivergence>),
    Value(Box<ValueDivergence>),
}

/// The paths part. A position is `end` if the run was not there by its end.
#[derive(Clone, Serialize, JsonSchema)]
pub struct BranchDivergence {
    #[serde(flatten)]
    pub statement: Statement,
    /// From 1.
    pub number: u64,
    pub failing_position: String,
    pub passing_position: String,
    /// How many statements the run executed before the paths met again.
    pub failing_size: u64,
    pub passing_size: u64,
    pub failing_end: String,
    pub passing_end: String,
    /// Where they met again.
    pub rejoin: Option<Statement>,
    /// What the branch tested. Null if that was not read.
    pub operands: Option<Vec<Operand>>,
    /// Only the first divergence has these.
    #[serde(flatten)]
    pub details: Option<Details>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Operand {
    pub name: Option<Untrusted>,
    pub failing: Untrusted,
    pub passing: Untrusted,
    pub differs: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Details {
    /// The noise that it may come from: `clock`, `id`, `random` or `schedule`.
    pub noise: Option<&'static str>,
    pub cause: Cause,
    pub failing: Departure,
    pub passing: Departure,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Cause {
    Branch,
    Callback,
    End,
}

/// How one run went on from a divergence.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Departure {
    pub way: Untrusted,
    pub next: Option<Statement>,
    /// The kernel's id, if the process had several threads.
    pub thread: Option<u32>,
    pub stack: Vec<Frame>,
    pub stack_is_cut: bool,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Frame {
    #[serde(flatten)]
    pub statement: Statement,
    /// Whether it is in the program's own code.
    pub own: bool,
}

/// The same statement has different data.
#[derive(Clone, Serialize, JsonSchema)]
pub struct ValueDivergence {
    #[serde(flatten)]
    pub statement: Statement,
    pub holder: HolderKind,
    /// A variable, `$return`, `stdout`, `stderr` or a path.
    pub name: Untrusted,
    pub failing_value: Untrusted,
    pub passing_value: Untrusted,
    pub failing_position: AsText<Position>,
    pub passing_position: AsText<Position>,
    pub noise: Option<&'static str>,
    /// Only output and files have these.
    #[serde(flatten)]
    pub written: Option<Written>,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HolderKind {
    Argument,
    Variable,
    Return,
    Output,
    File,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Written {
    /// Of the first byte that differs, from 0.
    pub offset: u64,
    pub output_line: Option<u64>,
    /// Whether `offset` counts from where the file ended before.
    pub appended: bool,
    /// The statement that put the byte in memory.
    pub stored_by: Option<Statement>,
}

/// How far values were compared.
#[derive(Serialize, JsonSchema)]
pub struct ValueSearch {
    pub budget: u64,
    pub examined: u64,
    pub ran_out: bool,
    /// Why they could not be compared in full.
    pub trouble: Option<Untrusted>,
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Suspect {
    #[serde(flatten)]
    pub statement: Statement,
    /// Its share of the suspicion, from 0 to 1.
    pub score: f64,
    /// A change to the line under which the failing run passes, and the passing runs still do.
    pub fix: Option<Untrusted>,
    /// The weightiest first.
    pub reasons: Vec<Untrusted>,
    /// What Ochiai's formula alone gives the line.
    pub ochiai: f64,
    /// The strength of each kind of evidence. The kinds change between releases.
    pub evidence: BTreeMap<&'static str, f64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Confidence {
    High,
    Medium,
    #[default]
    Low,
}

/// One thing that differs between the failing run and the mended one.
#[derive(Serialize, JsonSchema)]
pub struct CausalStep {
    #[serde(flatten)]
    pub statement: Statement,
    /// In the failing run.
    pub position: AsText<Position>,
    pub kind: CausalStepKind,
    /// The variable that the line reads.
    pub name: Option<Untrusted>,
    pub failing_value: Untrusted,
    pub mended_value: Untrusted,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CausalStepKind {
    Variable,
    Branch,
    Output,
    Ending,
}

/// The runs that were made of the failing run with a change.
#[derive(Serialize, JsonSchema)]
pub struct WhatIf {
    pub runs: usize,
    pub inconclusive: usize,
}
