//! `ttd explain`, `reach`, `reduce` and `drive`: the inputs that a search found.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_symbolic::explain::{self, Method};
use ttd_text::{Untrusted, shell_words};
use ttd_trace_format::Position;

use super::{AsText, Location};

/// The nearest input to a failing one, and the branch that parts them.
#[derive(Serialize, JsonSchema)]
pub struct Explained {
    pub input: Option<SavedInput>,
    pub branch: Option<Branch>,
    pub outcome: Option<Outcome>,
    pub traces: Traces,
    /// Every input that was tried and took another path.
    pub candidates: Vec<Candidate>,
    pub effort: Effort,
}

/// An input in the output folder.
#[derive(Serialize, JsonSchema)]
pub struct SavedInput {
    /// With the paths of the new files in place of the old.
    pub args: Vec<Untrusted>,
    pub stdin: Option<Untrusted>,
    pub files: Vec<Untrusted>,
    /// The command that runs the program on it, as one would type it.
    #[serde(skip)]
    pub command: Untrusted,
}

#[derive(Serialize, JsonSchema)]
pub struct Branch {
    #[serde(flatten)]
    pub location: Location,
    /// The text of the line.
    pub text: Option<Untrusted>,
    pub version: Version,
    pub position: AsText<Position>,
    /// Whether the input takes the failing input's path in the other version.
    pub keeps_other_path: bool,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Version {
    Old,
    New,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Passes,
    /// Both versions fail on it in the same way.
    Agrees,
    Fails,
}

/// The paths of the runs in the output folder.
#[derive(Serialize, JsonSchema)]
pub struct Traces {
    pub failing: Untrusted,
    pub passing: Option<Untrusted>,
    /// The best input's run, whether or not it passes.
    pub nearest: Option<Untrusted>,
    /// The old version's run of the failing input.
    pub old: Option<Untrusted>,
}

#[derive(Serialize, JsonSchema)]
pub struct Candidate {
    pub branch: Branch,
    pub outcome: Outcome,
    pub bytes_changed: usize,
}

/// What a search took.
#[derive(Serialize, JsonSchema)]
pub struct Effort {
    pub runs: u64,
    pub solver_questions: u64,
    pub solver_unanswered: u64,
    pub instructions_interpreted: u64,
    pub ran_out_of_time: bool,
    /// What took its recorded value in place of being followed, the most frequent first.
    pub approximations: Vec<Approximation>,
}

#[derive(Serialize, JsonSchema)]
pub struct Approximation {
    pub what: Untrusted,
    pub count: u64,
}

/// Whether some input gets the program to a place.
#[derive(Serialize, JsonSchema)]
pub struct Reached {
    pub verdict: Verdict,
    pub input: Option<SavedInput>,
    pub trace: Option<Untrusted>,
    pub position: Option<AsText<Position>>,
    /// Why the verdict is `unreachable` or `unknown`.
    pub reason: Option<Untrusted>,
    /// The inputs that were searched.
    pub bound: Vec<Bound>,
    pub paths: u64,
    pub effort: Effort,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Reached,
    Unreachable,
    Unknown,
}

#[derive(Serialize, JsonSchema)]
pub struct Bound {
    pub source: Untrusted,
    /// The most that it could have.
    pub bytes: usize,
    /// How many at its start stayed as they were given.
    pub kept: usize,
}

/// The smallest input that was found to fail as the given one does.
#[derive(Serialize, JsonSchema, Default)]
pub struct Reduced {
    /// Null if the given input does not fail.
    pub input: Option<SavedInput>,
    pub passing: Option<SavedInput>,
    pub traces: PairOfTraces,
    pub failure: Option<ReducedFailure>,
    /// Of all the inputs that vary, as they were given and as they are now.
    pub bytes_before: usize,
    pub bytes: usize,
    pub runs: u64,
    /// False if the time ran out, so that more could perhaps be left out.
    pub complete: bool,
}

/// What each smaller input had to keep.
#[derive(Serialize, JsonSchema)]
pub struct ReducedFailure {
    #[serde(flatten)]
    pub location: Location,
    pub ending: String,
}

#[derive(Serialize, JsonSchema, Default)]
pub struct PairOfTraces {
    pub failing: Option<Untrusted>,
    pub passing: Option<Untrusted>,
}

/// How a program fared in its environment.
#[derive(Serialize, JsonSchema)]
pub struct Driven {
    pub verdict: DriveVerdict,
    /// At which the shortened run fails, from 1.
    pub step: Option<usize>,
    /// How many steps the first run took, up to its failure.
    pub steps: usize,
    pub reason: Option<Untrusted>,
    pub seed: u64,
    /// The shortened run.
    pub sequence: Vec<Signal>,
    pub traces: PairOfTraces,
    pub runs: u64,
    /// False if the time ran out, so that the run could perhaps be shorter.
    pub complete: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DriveVerdict {
    Pass,
    Fail,
}

#[derive(Serialize, JsonSchema)]
pub struct Signal {
    pub name: Untrusted,
    pub is_input: bool,
    /// It can be other than 0 and 1, whatever its values were.
    #[serde(skip)]
    pub is_wide: bool,
    /// One for each step. An output lacks the last if the program ended before it answered.
    pub values: Vec<i64>,
}

impl SavedInput {
    pub(crate) fn new(
        program: &OsString,
        arguments: &[OsString],
        stdin: Option<PathBuf>,
        files: &[PathBuf],
    ) -> Self {
        let words = Vec::from_iter([program].into_iter().chain(arguments).map(|it| it.as_bytes()));
        let redirection =
            stdin.as_ref().map(|it| format!(" < {}", shell_words(&[it.as_os_str().as_bytes()])));
        Self {
            args: arguments.iter().map(|it| it.to_string_lossy().into()).collect(),
            stdin: stdin.map(|it| it.to_string_lossy().into()),
            files: files.iter().map(|it| it.to_string_lossy().into()).collect(),
            command: (shell_words(&words) + &redirection.unwrap_or_default()).into(),
        }
    }
}

impl Branch {
    pub(crate) fn of(branch: &explain::Branch, method: Method) -> Self {
        Self {
            location: (&branch.frame).into(),
            text: branch.text.as_ref().map(Into::into),
            version: if method == Method::OldBranch { Version::Old } else { Version::New },
            position: AsText(branch.position),
            keeps_other_path: method != Method::Nearest,
        }
    }
}

impl From<explain::CandidateOutcome> for Outcome {
    fn from(outcome: explain::CandidateOutcome) -> Self {
        match outcome {
            explain::CandidateOutcome::Passes => Self::Passes,
            explain::CandidateOutcome::Agrees => Self::Agrees,
            explain::CandidateOutcome::Fails => Self::Fails,
        }
    }
}

impl From<&ttd_symbolic::Effort> for Effort {
    fn from(effort: &ttd_symbolic::Effort) -> Self {
        let approximations = effort.approximations().into_iter();
        Self {
            runs: effort.runs,
            solver_questions: effort.questions,
            solver_unanswered: effort.unanswered,
            instructions_interpreted: effort.interpreted,
            ran_out_of_time: effort.ran_out_of_time,
            approximations: approximations
                .map(|(what, count)| Approximation { what: what.into(), count })
                .collect(),
        }
    }
}
