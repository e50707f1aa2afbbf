//! Why a line is a suspect.

use std::fmt;

use ttd_text::counted;

use super::experiments::PassingRunsCheck;
use super::spectrum::Tally;
use crate::Place;

/// Its `Display` is a phrase with text from the trace in it, which is not yet safe to print.
#[derive(Clone)]
pub enum Reason {
    Cure(CureReport),
    /// None of so many mended runs executed it, or went the failing run's way at it, after its change.
    Avoided {
        is_way: bool,
        by: usize,
    },
    /// This condition lets that statement run, without which the run passes.
    LetsRun(Place),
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
    MakesExpectedValue,
    InTest,
    AfterTheFailure,
    FlowsIntoFailure,
}

/// What came of a change that mends the failing run. Its `Display` is a sentence with text from the
/// trace in it, which is not yet safe to print.
#[derive(Clone)]
pub struct CureReport {
    /// As in "`>` here is `>=`".
    pub condition: String,
    /// The other failing runs that pass under it.
    pub also_mends: Vec<ttd_replayer::recording::Recording>,
    /// If not, the run got through its check and then had no verdict.
    pub(super) has_ended: bool,
    pub(super) check: PassingRunsCheck,
    /// Of the failing run's build. It is 0 for a change that means nothing in another run.
    pub(super) passing_runs: usize,
}

impl CureReport {
    /// The run passed to its end, and at least two passing runs are known to go as before.
    pub(super) fn is_proof(&self) -> bool {
        let PassingRunsCheck { broken, changed, unknown, .. } = self.check;
        self.has_ended && broken + changed == 0 && unknown + 2 <= self.passing_runs
    }
}

impl fmt::Display for CureReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { condition, passing_runs, .. } = self;
        let PassingRunsCheck { broken, changed, unknown, .. } = self.check;
        let (passes, still) =
            if self.has_ended { ("passes", "do") } else { ("gets through its check", "pass") };
        write!(f, "the run {passes}")?;
        if !self.also_mends.is_empty() {
            write!(f, " (with {} that failed)", counted(self.also_mends.len(), "other"))?;
        }
        let at_least = if unknown > 0 { "at least " } else { "" };
        match passing_runs.saturating_sub(unknown) {
            _ if *passing_runs == 0 => write!(f, " if {condition}"),
            _ if broken > 0 => {
                write!(f, " if {condition}, but that breaks {at_least}{}", counted(broken, "other"))
            }
            _ if changed > 0 => write!(
                f,
                " if {condition}, but that changes the output of {at_least}{}",
                counted(changed, "other")
            ),
            0 => write!(f, " if {condition}; no other could be checked"),
            1 if unknown == 0 => write!(f, ", and the other still {still}es, if {condition}"),
            all if unknown == 0 => {
                write!(f, ", and all {all} others still {still}, if {condition}")
            }
            some => write!(
                f,
                ", and the {some} of {passing_runs} others that could be checked still {still}, if {condition}"
            ),
        }
    }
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
        match self {
            Self::Cure(report) => report.fmt(f),
            Self::Avoided { is_way, by } => {
                let what =
                    if *is_way { "a branch here goes another way" } else { "it is not executed" };
                write!(
                    f,
                    "{what} when the run is mended elsewhere ({} tried)",
                    counted(*by, "change")
                )
            }
            Self::LetsRun(place) => write!(
                f,
                "it may lack a term, since it lets {place} run, which no passing run does"
            ),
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
            Self::MakesExpectedValue => f.write_str("it makes the value that the check expects"),
            Self::InTest => f.write_str("it is part of the test"),
        }
    }
}
