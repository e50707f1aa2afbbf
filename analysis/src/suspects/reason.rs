//! Why a line is a suspect.

use std::fmt;

use ttd_trace_format::Position;

use super::spectrum::Tally;
use crate::Place;

/// Its `Display` is a phrase with text from the trace in it, which is not yet safe to print.
#[derive(Clone)]
pub enum Reason {
    /// The run passes if a branch of this line is flipped there.
    Cure(Position),
    /// This line computes what a curing branch tests.
    FeedsCure(Place),
    /// A curing branch decides whether this line runs.
    GuardedByCure(Place),
    ExecutedBy(Tally),
    BranchDirection(Tally),
    FirstDivergence,
    NotInNearestRun,
    FirstDifferingValue {
        name: String,
        values: [String; 2],
    },
    OddValue(OddValue),
    /// This line computes an odd value that another reads.
    FeedsOddValue(Place, OddValue),
    /// `follows_at` is set if the anomaly shows at the statement after this one.
    Anomaly {
        follows_at: Option<Place>,
        observed: String,
        expected: String,
    },
    Changed,
    IsTheCheck,
    AfterTheFailure,
    FlowsIntoFailure,
    FailureDependsOnIt,
}

/// A value of the failing run that passing runs did not have.
#[derive(Clone)]
pub struct OddValue {
    pub name: String,
    pub value: String,
    /// What passing runs had, in words.
    pub usual: String,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const IT_CURES: &str = "and the run passes if that branch goes the other way";
        match self {
            Self::Cure(position) => {
                write!(f, "the run passes if this branch goes the other way at {position}")
            }
            Self::FeedsCure(place) => write!(f, "it computes what {place} tests, {IT_CURES}"),
            Self::GuardedByCure(place) => write!(f, "{place} leads to it, {IT_CURES}"),
            Self::ExecutedBy(tally) => write!(f, "executed by {}", tally.who()),
            Self::BranchDirection(tally) => {
                write!(f, "a branch here goes this way in {}", tally.who())
            }
            Self::FirstDivergence => f.write_str("the two runs first part here"),
            Self::NotInNearestRun => f.write_str("the nearest passing run did not execute it"),
            Self::FirstDifferingValue { name, values: [failing, passing] } => {
                write!(f, "the first value to differ is here: {name} is {failing}, not {passing}")
            }
            Self::OddValue(OddValue { name, value, usual }) => {
                write!(f, "`{name}` is {value} here, and {usual} in passing runs")
            }
            Self::FeedsOddValue(place, OddValue { name, value, usual }) => write!(
                f,
                "it computes what {place} reads: `{name}` is {value} there, and {usual} in passing runs"
            ),
            Self::Anomaly { follows_at, observed, expected } => {
                f.write_str("an anomaly")?;
                follows_at.iter().try_for_each(|place| write!(f, " follows at {place}"))?;
                write!(f, ": {observed}, where passing runs had {expected}")
            }
            Self::Changed => f.write_str("differs between the two builds"),
            Self::IsTheCheck => f.write_str("this is the check that declares the failure"),
            Self::AfterTheFailure => f.write_str("first runs after the failure is declared"),
            Self::FlowsIntoFailure => f.write_str("its result flows into the failure"),
            Self::FailureDependsOnIt => f.write_str("the failure depends on it"),
        }
    }
}
