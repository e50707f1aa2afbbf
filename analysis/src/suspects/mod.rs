//! Ranks the lines of the failing run by how likely each is to hold the fault.
//!
//! The `spectrum` of all the runs comes first, with no replay. Then the failing run is replayed for
//! the slice of its failure and for odd `values`. If there is an `oracle`, `experiments` look for a
//! `mutation` that mends the run and leaves its `check` alone. The `gatherer` collects that
//! `evidence` for each line, and a `chain` explains the best cure.

mod alone;
mod chain;
mod check;
mod conclusion;
mod evidence;
mod experiments;
mod gatherer;
mod mutation;
mod oracle;
mod reason;
mod spectrum;
mod test_code;
mod values;

use std::ops::Deref;
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use ttd_trace_format::Position;

pub use self::alone::rank_alone;
pub use self::chain::{CausalStep, StepSubject};
pub use self::evidence::Confidence;
use self::gatherer::Gatherer;
pub use self::oracle::LONGEST_EXPECTED_OUTPUT;
pub use self::reason::{CureReport, OddValue, Reason};
pub use self::spectrum::Formula;
use crate::Error;
use crate::code::statement::Place;
use crate::compare::comparison::{Comparison, ComparisonOptions};
use crate::regress::{Monitoring, Regression};
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::roles::Runs;

pub const DEFAULT_SUSPECTS: usize = 20;
/// The copies of the program's memory that it takes to gather evidence while values are compared.
const COPIES_FOR_BOTH: usize = 7;

#[derive(Clone)]
pub struct Suspect {
    pub place: Place,
    /// Its share of the suspicion. Those of all the lines that ran add up to 1.
    pub score: f64,
    /// A change to it that mends the failing run, and breaks no passing one.
    pub fix: Option<CureReport>,
    /// The weightiest first.
    pub reasons: Vec<Reason>,
    /// The executions of its branches that make the run pass if they go the other way.
    pub flips: Vec<Position>,
    /// The last time that it ran.
    pub last: Position,
    /// What Ochiai's formula alone gives it.
    pub ochiai: f64,
    /// The name and the strength of each kind of evidence that it has.
    pub evidence: Vec<(&'static str, f64)>,
}

#[derive(Clone, Default)]
pub struct Ranking {
    /// Best first.
    pub suspects: Vec<Suspect>,
    pub confidence: Confidence,
    /// What would make a better ranking, if the confidence is low.
    pub advice: Vec<String>,
    /// From the first suspect to the failure, if a change to it mends the run.
    pub chain: Vec<CausalStep>,
    /// How many what-if runs were made of the failing run, and how many of those were inconclusive.
    pub what_if_runs: usize,
    pub inconclusive_runs: usize,
    /// The budget ran out before every change had been tried.
    pub has_candidates_left: bool,
    /// What evidence is missing, and why.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct DiagnosisOptions {
    pub comparison: ComparisonOptions,
    pub formula: Formula,
    /// What the failing run should have printed, in place of what its trace says.
    pub expected_output: Option<Arc<[u8]>>,
    /// How long experiments may take. By default they get an amount of work that follows the number of runs.
    pub time: Option<Duration>,
    /// The most changes to try.
    pub what_if_runs: Option<usize>,
    /// How many suspects to list, if not [`DEFAULT_SUSPECTS`].
    pub suspects: Option<usize>,
    /// Set if the user asked for the anomalies of a regression above all.
    pub monitoring: Option<Monitoring>,
}

/// A comparison with the anomalies and the suspects that follow from it. Each is worked out once,
/// when it is first asked for.
pub struct Diagnosis {
    comparison: Comparison,
    regression: OnceLock<Regression>,
    ranking: OnceLock<Ranking>,
}

/// Aligns two runs, compares their values, and ranks suspects.
pub fn diagnose(
    runs: &Runs,
    options: &DiagnosisOptions,
    progress: &Progress,
) -> Result<Diagnosis, Error> {
    let diagnosis = Diagnosis::from(Comparison::align(runs, &options.comparison, progress)?);
    diagnosis.rank(options, progress)?;
    Ok(diagnosis)
}

impl Ranking {
    /// The suspects that are worth a look: the first few, until they have most of the suspicion.
    pub fn main_suspects(&self) -> &[Suspect] {
        const MOST: usize = 5;
        const ENOUGH: f64 = 0.95;
        let mut share = 0.0;
        let needed = self.suspects.iter().take(MOST).take_while(|it| {
            share += it.score;
            share - it.score < ENOUGH
        });
        &self.suspects[..needed.count()]
    }
}

impl From<Comparison> for Diagnosis {
    fn from(comparison: Comparison) -> Self {
        Self { comparison, regression: OnceLock::new(), ranking: OnceLock::new() }
    }
}

impl Deref for Diagnosis {
    type Target = Comparison;

    fn deref(&self) -> &Comparison {
        &self.comparison
    }
}

impl Diagnosis {
    pub fn regression(
        &self,
        options: &DiagnosisOptions,
        progress: &Progress,
    ) -> Result<&Regression, Error> {
        if let Some(known) = self.known_regression() {
            return Ok(known);
        }
        let regression = self.regress(&options.monitoring.clone().unwrap_or_default(), progress)?;
        Ok(self.regression.get_or_init(|| regression))
    }

    pub fn known_regression(&self) -> Option<&Regression> {
        self.regression.get()
    }

    /// Empty until [`Self::rank`] has been called.
    pub fn ranking(&self) -> &Ranking {
        static NONE: LazyLock<Ranking> = LazyLock::new(Ranking::default);
        self.ranking.get().unwrap_or(&NONE)
    }

    /// Also makes the observations of [`Comparison::inspect`] if need be, since they are evidence too.
    pub fn rank(&self, options: &DiagnosisOptions, progress: &Progress) -> Result<&Ranking, Error> {
        if self.divergence.is_none() {
            self.inspect(&options.comparison, progress)?;
        }
        if self.ranking.get().is_some() || !self.differs() {
            return Ok(self.ranking());
        }
        let is_asked_for = options.time.is_some() || options.what_if_runs.is_some();
        if !is_asked_for && self.failing.recording.is_bare_interpreter(self.failing.image) {
            self.inspect(&options.comparison, progress)?;
            let advice = vec![
                "give --time SECONDS to rank the interpreter's machine code all the same".into(),
            ];
            return Ok(self.ranking.get_or_init(|| Ranking { advice, ..Ranking::default() }));
        }
        let mut gatherer = Gatherer::new(self, options, progress);
        let (replayed, inspected) = std::thread::scope(|scope| {
            // Its observations are kept, so the call below then has nothing to do.
            if self.failing.recording.room_for_copies() < COPIES_FOR_BOTH
                && let Err(error) = self.inspect(&options.comparison, progress)
            {
                return (Ok(None), Err(error));
            }
            let gathering = scope.spawn(|| gatherer.gather());
            let inspected = self.inspect(&options.comparison, progress);
            progress.begin(Stage::Ranking, 0);
            (parallel::join(gathering), inspected)
        });
        let replayed = replayed?;
        gatherer.note_wrong_value(inspected?);
        let ranking = gatherer.conclude(replayed)?;
        Ok(self.ranking.get_or_init(|| ranking))
    }
}
