//! Ranks the lines of the failing run by how likely each is to hold the fault.
//!
//! The `spectrum` of all the runs comes first, with no replay. Then the failing run is replayed for
//! the slice of its failure, for odd `values`, and for `flips` of the `candidates` among its
//! branches, some of which prove `cures`. The `gatherer` collects that evidence for each line, and
//! `line_evidence` turns it into a score and reasons.

mod candidates;
mod cures;
mod flips;
mod gatherer;
mod line_evidence;
mod reason;
mod spectrum;
mod values;

use std::ops::Deref;
use std::sync::OnceLock;

pub use self::reason::{OddValue, Reason};
pub use spectrum::Formula;
use ttd_trace_format::Position;

use self::gatherer::Gatherer;
use crate::Error;
use crate::code::statement::Place;
use crate::compare::comparison::{Comparison, ComparisonOptions};
use crate::regress::{Monitoring, Regression};
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::roles::Runs;

const MOST_SUSPECTS: usize = 200;
/// Each suspect in a function counts for this much less than it would without those before it. One
/// wrong guess of a function then cannot fill the list.
const CROWDING: f64 = 0.9;

#[derive(Clone)]
pub struct Suspect {
    pub place: Place,
    /// From 0 to 1. It only orders the suspects of one comparison.
    pub score: f64,
    /// The weightiest first.
    pub reasons: Vec<Reason>,
    /// The executions of its branches that make the run pass if they go the other way.
    pub flips: Vec<Position>,
}

#[derive(Clone, Default)]
pub struct Ranking {
    /// Best first.
    pub suspects: Vec<Suspect>,
    /// How many what-if runs were made, and how many of those were inconclusive.
    pub flips: usize,
    pub inconclusive_flips: usize,
    /// What evidence is missing, and why.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct DiagnosisOptions {
    pub comparison: ComparisonOptions,
    pub formula: Formula,
    /// The most what-if runs to make in ranking suspects. By default it follows the number of runs.
    pub flips: Option<usize>,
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
        static NONE: Ranking =
            Ranking { suspects: Vec::new(), flips: 0, inconclusive_flips: 0, notes: Vec::new() };
        self.ranking.get().unwrap_or(&NONE)
    }

    /// Also makes the findings of [`Comparison::inspect`] if need be, since they are evidence too.
    pub fn rank(&self, options: &DiagnosisOptions, progress: &Progress) -> Result<&Ranking, Error> {
        if self.divergence.is_none() {
            self.inspect(&options.comparison, progress)?;
        }
        if self.ranking.get().is_some() || !self.differs() {
            return Ok(self.ranking());
        }
        let mut gatherer = Gatherer::new(self, options, progress);
        let (gathered, inspected) = std::thread::scope(|scope| {
            let gathering = scope.spawn(|| gatherer.gather());
            let inspected = self.inspect(&options.comparison, progress);
            progress.begin(Stage::Ranking, 0);
            (parallel::join(gathering), inspected)
        });
        gatherer.note_wrong_value(gathered.and(inspected)?);
        let suspects = gatherer.suspects();
        Ok(self.ranking.get_or_init(|| Ranking { suspects, ..gatherer.ranking }))
    }
}

impl Gatherer<'_> {
    fn suspects(&self) -> Vec<Suspect> {
        let mut seen: Vec<Option<String>> = Vec::new();
        let mut suspects = Vec::new();
        for line in self.likeliest().into_iter().take(2 * MOST_SUSPECTS) {
            let (line_evidence, place) = (&self.line_evidences[line], self.place(line));
            let earlier = seen.iter().filter(|function| **function == place.function).count();
            let score =
                line_evidence.score(self.options.formula) * CROWDING.powi(earlier.min(8) as i32);
            seen.push(place.function.clone());
            suspects.push(Suspect {
                place,
                score,
                flips: line_evidence.flips.clone(),
                reasons: line_evidence.reasons(self.options.formula),
            });
        }
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score));
        suspects.truncate(MOST_SUSPECTS);
        suspects
    }
}
