//! Ranks the lines of a failing run that has no passing run beside it.
//!
//! Coverage then says nothing, and no fix can be checked. What is left is the slice of the failure,
//! and the changes under which the run exits with 0.

use ttd_replayer::recording::Recording;

use super::gatherer::Gatherer;
use super::{Confidence, Diagnosis, DiagnosisOptions, Ranking};
use crate::Error;
use crate::compare::comparison::Comparison;
use crate::runs::progress::{Progress, Stage};

const RECORD_PASSING_RUN: &str = "No run passed, so a change that mends this run may break other \
     inputs. Record a run that passes through the same code.";

/// The confidence is never high, and is low unless the first suspect has a fix.
pub fn rank_alone(
    run: &Recording,
    options: &DiagnosisOptions,
    progress: &Progress,
) -> Result<Ranking, Error> {
    let mut comparison = Comparison::single(run, options.comparison.process.as_deref(), progress)?;
    // The run stands on both sides of that comparison, and must not count as a passing one.
    comparison.counted_runs.truncate(1);
    comparison.passing_runs = 0;
    let diagnosis = Diagnosis::from(comparison);
    progress.begin(Stage::Ranking, 0);
    let mut gatherer = Gatherer::new(&diagnosis, options, progress);
    let replayed = gatherer.gather()?;
    let mut ranking = gatherer.conclude(replayed)?;
    if ranking.suspects.first().is_none_or(|first| first.fix.is_none()) {
        ranking.confidence = Confidence::Low;
    }
    ranking.advice.insert(0, RECORD_PASSING_RUN.into());
    ranking.notes.extend(diagnosis.warnings.iter().cloned());
    Ok(ranking)
}
