//! What can be learnt from recorded runs. [`diagnose`] does all that `ttd diff` does.
//!
//! Each folder uses only those before it: `runs`, `code`, `paths`, `dataflow`, `compare`, `regress`,
//! `suspects`.

mod code;
mod compare;
pub mod dataflow;
mod paths;
pub mod regress;
pub mod runs;
mod suspects;

pub use code::source_line::values_read;
pub use code::statement::{Place, telling_tail};
pub use compare::alignment::{AlignedStrand, Alignment, Cell, Region, Row};
pub use compare::calls::{CallEnding, ComparedCall};
pub use compare::changes::ChangedLines;
pub use compare::comparison::{Comparison, ComparisonOptions, DEFAULT_VALUE_BUDGET};
pub use compare::divergence::{Departure, DepartureWay, Divergence, DivergenceCause, StackFrame};
pub use compare::failure::FirstFault;
pub use compare::neighbours::Neighbour;
pub use compare::similar_runs::ExecutedLines;
pub use compare::subject::ComparedRun;
pub use compare::two_tests::TwoTests;
pub use compare::values::{BranchOperand, Holder, Noise, ValueDivergence, ValueFindings};
pub use compare::writes::WriteDestination;
pub use paths::marks::SiteId;
pub use runs::progress::{Progress, Stage};
pub use runs::roles::{Runs, roles};
pub use runs::side::Side;
pub use suspects::{
    CausalStep, Confidence, CureReport, DEFAULT_SUSPECTS, Diagnosis, DiagnosisOptions, Formula,
    LONGEST_EXPECTED_OUTPUT, OddValue, Ranking, Reason, StepSubject, Suspect, diagnose, rank_alone,
};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Recording(#[from] ttd_replayer::recording::Error),
    /// The runs are sound, but there is nothing in them to compare. The message says what to do.
    #[error("{0}")]
    Incomparable(String),
    #[error(transparent)]
    Session(#[from] ttd_replayer::session::SessionError),
    #[error("cannot use a temporary file ({0}); set TMPDIR to a folder that has room")]
    Scratch(std::io::Error),
    #[error("cancelled")]
    Cancelled,
}

/// Stands for a value within one process. Collisions are as rare as for any 64-bit hash.
pub fn fingerprint(value: impl std::hash::Hash) -> u64 {
    let mut hasher = twox_hash::XxHash3_64::new();
    value.hash(&mut hasher);
    std::hash::Hasher::finish(&hasher)
}
