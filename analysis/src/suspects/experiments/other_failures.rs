//! Tries the fixes on the other failing runs. One that mends many is likelier to be at the fault, and
//! shows which runs fail for one cause.

use ttd_replayer::machine::{Intervention, WhatIfEnding};
use ttd_replayer::session::SessionError;
use ttd_replayer::what_if::Experimenter;
use ttd_trace_format::Ending;

use super::signs::Cure;
use super::{WhatIfRuns, experiment};
use crate::Error;
use crate::compare::neighbours::CountedRun;
use crate::paths::executed_code::ExecutedCode;
use crate::runs::parallel;
use crate::runs::side::Side;
use crate::suspects::gatherer::Gatherer;

const MOST_RUNS: usize = 20;
/// The cures come in order of promise.
const MOST_FIXES: usize = 24;

impl Gatherer<'_> {
    /// Only a run that fails by its exit status can be judged so.
    pub(super) fn try_other_failures(
        &self,
        runs: &WhatIfRuns<'_>,
        code: &ExecutedCode,
        cures: &mut [Cure],
    ) -> Result<(), Error> {
        let can_be_judged = |other: &&CountedRun| {
            let scope = &other.peer.scope;
            let ending = scope.recording.image(scope.focus).map(|image| image.ending);
            scope.recording.run().expected_output.is_none()
                && ending.is_ok_and(|it| it != Ending::Exited(0))
        };
        let others = self.counted_runs[1..].iter().filter(|it| {
            it.peer.has_failed
                && it.peer.pairing.shares_machine_code()
                && self.is_worth_replaying(it)
        });
        let others = Vec::from_iter(others.filter(can_be_judged).take(MOST_RUNS));
        let fixes =
            Vec::from_iter((0..cures.len()).filter(|&it| cures[it].survives()).take(MOST_FIXES));
        if fixes.is_empty() || runs.oracle.judges_output() {
            return Ok(());
        }
        let program = self.counted_runs[0].peer.pairing.program(Side::Failing);
        let mended = parallel::map(&others, |other| {
            let theirs = ExecutedCode::of(&other.peer.scope, program, self.progress)?;
            match code.is_laid_out_like(&theirs) && !runs.budget.is_late() {
                true => fixes_of(other, &theirs, runs, cures, &fixes),
                false => Ok(Vec::new()),
            }
        })?;
        for (other, fixes) in others.into_iter().zip(mended) {
            fixes
                .into_iter()
                .for_each(|fix| cures[fix].also_mends.push(other.peer.scope.recording.clone()));
        }
        Ok(())
    }
}

/// Those of `fixes`, which are indexes into `cures`, under which `run` exits with 0.
fn fixes_of(
    run: &CountedRun,
    code: &ExecutedCode,
    runs: &WhatIfRuns<'_>,
    cures: &[Cure],
    fixes: &[usize],
) -> Result<Vec<usize>, Error> {
    let in_this_run =
        |intervention| experiment(intervention, code.end, runs.spare_ticks + 2 * code.end.0);
    let experiments = fixes.iter().filter_map(|&index| {
        let candidate = &cures[index].candidate;
        Some((
            index,
            in_this_run(Intervention {
                at: candidate.start_in(code)?,
                ..candidate.intervention.clone()
            }),
        ))
    });
    let (indexes, experiments): (Vec<usize>, Vec<_>) = experiments.unzip();
    let Some(first) = experiments.iter().map(|it| it.intervention.at).min() else {
        return Ok(Vec::new());
    };
    let control = in_this_run(Intervention::none(first));
    let experimenter =
        Experimenter::open(&run.peer.scope.recording, &control, None, runs.progress.callback());
    let experimenter = experimenter.map_err(SessionError::from)?;
    let passes = |ending: &WhatIfEnding| *ending == WhatIfEnding::Exited(0);
    if passes(&experimenter.control.ending) {
        return Ok(Vec::new());
    }
    let outcomes = experimenter
        .run(&experiments, &[], &|| runs.budget.is_late())
        .map_err(SessionError::from)?;
    let judged = indexes.into_iter().zip(outcomes);
    Ok(judged
        .filter(|(_, outcome)| outcome.as_ref().is_some_and(|it| passes(&it.ending)))
        .map(|it| it.0)
        .collect())
}
