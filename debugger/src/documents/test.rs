//! `ttd test`: a suite's results, and the diagnosis of each test that failed.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_text::Untrusted;

use super::Location;
use super::diff::{Confidence, Statement, Suspect};
use super::failure_findings::FailureFinding;
use super::history::Hunk;
use super::show::{Call, Code, State};

const MOST_CALLERS: usize = 4;

#[derive(Default, Serialize, JsonSchema)]
pub struct TestReport {
    pub tests: Vec<ListedTest>,
    /// The diagnosed ones come first, each followed by those that fail for the same cause.
    pub failures: Vec<FailedTest>,
    /// The file that holds the recorded tests. Null if none was recorded failing.
    pub trace: Option<Untrusted>,
    /// Sentences about the suite as a whole.
    pub notes: Vec<Untrusted>,
    /// False if the only failures were tests that the runner tried again, and passed.
    #[serde(skip)]
    pub has_failed: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct ListedTest {
    pub name: Untrusted,
    pub verdict: Verdict,
    /// It is made of others in the list, which are counted and diagnosed in its place.
    pub has_parts: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Pass,
    Fail,
    /// It both failed and passed, with the same command.
    Flaky,
    /// It was skipped, or the runner stopped before it.
    Skipped,
}

#[derive(Serialize, JsonSchema)]
pub struct FailedTest {
    pub name: Untrusted,
    /// The name by which commands take its run. Null if it was not recorded failing.
    pub trace: Option<Untrusted>,
    pub failure: TestFailure,
    /// The test that was diagnosed for this one too.
    pub same_cause_as: Option<Untrusted>,
    #[serde(flatten)]
    pub cause: Cause,
    /// Set with `--since`, if the test passes on that revision.
    pub change: Option<Change>,
    /// Sentences on how it was recorded, or why it was not.
    pub notes: Vec<Untrusted>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct TestFailure {
    #[serde(flatten)]
    pub location: Location,
    /// As in `ttd show`. Null if the test was not recorded failing.
    pub kind: Option<&'static str>,
    /// What the assertion said, or else how the test failed.
    pub message: Untrusted,
    /// The text of the line.
    pub text: Option<Untrusted>,
    /// If that line is in a helper, the calls of your code that led to it, innermost first.
    pub called_from: Vec<Location>,
    /// For a test that hung, where each thread was in your code.
    pub threads: Vec<StuckThread>,
}

#[derive(Serialize, JsonSchema)]
pub struct StuckThread {
    pub number: usize,
    /// The system call that it was waiting in. Null if it was running.
    pub waiting_in: Option<String>,
    #[serde(flatten)]
    pub location: Location,
    pub text: Option<Untrusted>,
}

/// A diagnosis. A test that was not diagnosed has no suspects, and low confidence.
#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Cause {
    pub confidence: Confidence,
    /// Best first.
    pub suspects: Vec<Suspect>,
    /// Heap errors and races, if the failure looks like one of those.
    pub findings: Vec<FailureFinding>,
    /// How many runs that passed were compared with it, and the nearest of them.
    pub passing_runs: usize,
    pub compared_with: Option<Untrusted>,
    pub first_divergence: Option<Statement>,
    /// What evidence is missing, and why.
    pub limits: Vec<Untrusted>,
    /// The words of the command that opens the window on it.
    pub command: Vec<Untrusted>,
    /// How many of the suspects are worth a look.
    #[serde(skip)]
    pub main_suspects: usize,
}

/// The part of a change that breaks a test.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Change {
    pub revision: Untrusted,
    /// These alone, made to the revision, make the test fail.
    pub hunks: Vec<Hunk>,
    /// How many hunks there were to choose from.
    pub all_hunks: usize,
    /// Whether none of `hunks` can be left out. It is false if the search was given up.
    pub minimal: bool,
    /// How many builds the search took.
    pub trials: usize,
}

impl TestFailure {
    pub(crate) fn of(state: State) -> Self {
        let text = match state.code {
            Code::Source { lines, .. } => {
                lines.into_iter().find(|it| Some(it.0) == state.location.line)
            }
            Code::Machine(_) => None,
        };
        // Rust's harness calls a test through a closure and a `main` that it generates.
        let is_generated = |call: &Call| {
            call.location.function.as_ref().is_some_and(|it| it.raw().ends_with("::main") || it.raw().contains("{closure"))
        };
        let callers = state.stack.iter().skip(state.frame + 1).filter(|call| call.own && !is_generated(call));
        let called_from = callers.map(|call| call.location.clone()).take(MOST_CALLERS).collect();
        let has_hung =
            state.failure.as_ref().is_some_and(|it| ["timeout", "deadlock"].contains(&it.kind));
        let threads = state.threads.into_iter().filter(|_| has_hung).filter_map(|thread| {
            // The `main` of Rust's harness only waits for the thread of its test.
            let is_main = |call: &Call| {
                call.location.function.as_ref().is_some_and(|it| it.raw().ends_with("::main"))
            };
            let call = thread.stack.into_iter().find(|call| call.own);
            let call = call.filter(|call| thread.number == state.thread || !is_main(call))?;
            Some(StuckThread {
                number: thread.number,
                waiting_in: thread.waiting_in,
                location: call.location,
                text: call.code,
            })
        });
        Self {
            location: state.location,
            kind: state.failure.as_ref().map(|it| it.kind),
            message: state.failure.map(|it| it.message.unwrap_or(it.text)).unwrap_or_default(),
            text: text.map(|(_, text)| text.raw().trim().into()),
            called_from,
            threads: threads.collect(),
        }
    }

    /// A doctest's name says where it is: `src/lib.rs - add (line 3)`.
    pub(crate) fn unrecorded(name: &str) -> Self {
        let line = name.strip_suffix(')').and_then(|it| it.rsplit_once("(line ")?.1.parse().ok());
        let file = line.and(name.split_once(" - ")).map(|(file, _)| file.into());
        Self {
            location: Location { file, line, function: None },
            message: "failed".into(),
            ..Self::default()
        }
    }
}
