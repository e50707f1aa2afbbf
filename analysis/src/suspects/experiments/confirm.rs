//! Weeds out the cures that mend nothing: those that skip the work, those that only move the
//! schedule of threads, and those that break a passing run.

use ttd_replayer::machine::{Experiment, Intervention, WhatIfEnding};
use ttd_replayer::session::SessionError;
use ttd_replayer::what_if::Experimenter;
use ttd_trace_format::{Address, Ending, Tick};

use super::search::Search;
use super::signs::Cure;
use super::{PassingRun, WhatIfRuns, experiment};
use crate::Error;
use crate::runs::parallel;
use crate::suspects::gatherer::Gatherer;

const MOST_MILESTONES: usize = 48;
/// A block that ran more often than this is no milestone, since each visit costs a stop.
const BUSY_MILESTONE: u64 = 8;
/// The share of the milestones after it that a cured run must reach, or with a scarce budget of the ticks.
const ENOUGH: f64 = 0.7;
/// A cure must also hold if threads take turns of these lengths.
const OTHER_TURNS: [u64; 2] = [7919, 997];
/// Of the mutations of one line that mend the run, the most plausible few are checked.
const MOST_FOR_LINE: usize = 10;
/// The share of the budget that a further run of each cure may take, and one of each in a passing run.
const RERUN_SHARE: f64 = 0.06;
/// The share of the budget that may be spent once the passing runs have been tried.
const CONFIRMED_BY: f64 = 0.92;
const HURRY_FROM: f64 = 0.8;
/// After so many, a cure is tried on no more passing runs.
const ENOUGH_BROKEN: usize = 3;
const RUNS_AT_ONCE: usize = 4;

/// What a mutation did to the passing runs that executed its instruction.
#[derive(Clone, Copy, Debug, Default)]
pub struct PassingRunsCheck {
    pub passed: usize,
    pub broken: usize,
    /// They passed, but printed something else.
    pub changed: usize,
    /// There was no verdict on them, or no time.
    pub unknown: usize,
}

/// A spread of the blocks that every passing run executed, each with the last tick at which the
/// failing run did. Those that it never came to count as still ahead.
fn milestones(
    gatherer: &Gatherer<'_>,
    search: &Search<'_>,
    passing_runs: &[PassingRun<'_>],
) -> Vec<(Address, Tick)> {
    let Some(first) = passing_runs.first() else { return Vec::new() };
    let is_common =
        |address| passing_runs.iter().all(|run| run.code.before_first(address).is_some());
    // Most of a test binary is its harness, or Go's scheduler, which goes another way in each run.
    let own_code = &gatherer.comparison.failing.recording.options().own_code;
    let is_work = |address: Address| {
        let lines = search.code.binaries.iter().filter_map(|loaded| {
            loaded.binary.portable_module()?.location_at(loaded.to_file(address))
        });
        gatherer.test_lines.is_empty() || lines.into_iter().any(|at| own_code.contains(&at.file))
    };
    let ours = search
        .code
        .blocks
        .iter()
        .filter(|it| it.count <= BUSY_MILESTONE)
        .map(|it| (it.block.start, it.last));
    let theirs =
        first.code.blocks.iter().filter(|it| it.count <= BUSY_MILESTONE).map(|it| it.block.start);
    // What other tests did and this one did not is no part of its work.
    let theirs = theirs.filter(|_| gatherer.test_lines.is_empty());
    let unreached =
        theirs.filter(|&it| search.code.before_first(it).is_none()).map(|it| (it, Tick(u64::MAX)));
    let common =
        Vec::from_iter(ours.chain(unreached).filter(|it| is_common(it.0) && is_work(it.0)));
    common.iter().step_by(common.len().div_ceil(MOST_MILESTONES).max(1)).copied().collect()
}

/// Leaves the cures in order of promise, and no more than there is time to check.
pub fn keep_true_cures(
    gatherer: &Gatherer<'_>,
    runs: &mut WhatIfRuns<'_>,
    search: &Search<'_>,
    passing_runs: &[PassingRun<'_>],
    has_threads: bool,
    cures: &mut Vec<Cure>,
) -> Result<(), Error> {
    let promise = |cure: &Cure| {
        gatherer.lines[cure.candidate.line].total() + cure.candidate.plausibility.ln()
    };
    cures.sort_by_cached_key(|cure| (-1e6 * promise(cure)) as i64);
    let (mut counts, mut work) =
        (vec![[0; 2]; gatherer.lines.len()], runs.budget.work_in(RERUN_SHARE));
    let mut kept = 0;
    cures.retain(|Cure { candidate, cost, .. }| {
        let count = &mut counts[candidate.line][usize::from(candidate.change.is_made_once())];
        *count += 1;
        if *count <= MOST_FOR_LINE {
            (work, kept) = (work.saturating_sub(*cost), kept + 1);
        }
        *count <= MOST_FOR_LINE && (work > 0 || kept <= MOST_FOR_LINE)
    });
    let interventions =
        |cures: &[Cure]| Vec::from_iter(cures.iter().map(|it| it.candidate.intervention.clone()));
    let keep = |cures: &mut Vec<Cure>, verdicts: Vec<bool>| {
        let mut verdicts = verdicts.into_iter();
        cures.retain(|_| verdicts.next() == Some(true));
    };

    let milestones = milestones(gatherer, search, passing_runs);
    if !runs.oracle.judges_output() && runs.budget.is_scarce {
        let left = |cure: &Cure| (runs.end - cure.candidate.intervention.at.tick) as f64;
        cures.retain(|cure| cure.cost as f64 >= ENOUGH * left(cure));
    } else if !runs.oracle.judges_output() && !milestones.is_empty() {
        let outcomes = runs
            .run(&interventions(cures), &Vec::from_iter(milestones.iter().map(|it| it.0.into())))?;
        let verdicts = cures.iter().zip(outcomes).map(|(cure, outcome)| {
            let Some(outcome) = outcome else { return false };
            let ahead = milestones
                .iter()
                .zip(&outcome.visits)
                .filter(|it| it.0.1 > cure.candidate.intervention.at.tick);
            let (reached, all) =
                ahead.fold((0, 0), |sum, it| (sum.0 + u32::from(*it.1 > 0), sum.1 + 1));
            matches!(outcome.ending, WhatIfEnding::Inconclusive(_))
                || f64::from(reached) >= ENOUGH * f64::from(all)
        });
        let verdicts = verdicts.collect();
        keep(cures, verdicts);
        log::debug!("{} cures reach enough of {} milestones", cures.len(), milestones.len());
    }
    // The first is a control, which must fail: the same turns, and no change.
    let trials = [None].into_iter().chain(OTHER_TURNS.map(Some));
    for turn_ticks in trials.filter(|_| has_threads) {
        let experiments = interventions(cures).into_iter().map(|intervention| match turn_ticks {
            Some(turn_ticks) => Experiment { turn_ticks, ..runs.experiment(&intervention) },
            None => runs.experiment(&Intervention::none(intervention.at)),
        });
        let experiments = Vec::from_iter(experiments);
        let outcomes = runs.run_experiments(&experiments, &search.landmarks)?;
        let verdicts = experiments.iter().zip(outcomes).map(|(experiment, outcome)| {
            outcome.is_some_and(|it| {
                search.is_mended(runs, experiment.intervention.at, &it) == turn_ticks.is_some()
            })
        });
        keep(cures, verdicts.collect());
        log::debug!("{} cures hold with turns of {turn_ticks:?} ticks", cures.len());
    }
    Ok(())
}

#[derive(Clone, Copy)]
enum PassingVerdict {
    Passed,
    Changed,
    Broken,
}

/// Runs a passing run under some cures. It has a verdict for those that it could judge, and a cost.
fn try_one_run(
    runs: &WhatIfRuns<'_>,
    passing: &PassingRun<'_>,
    cures: &[Cure],
) -> Result<(Vec<(usize, PassingVerdict)>, u64), Error> {
    let (scope, code) = (&passing.run.peer.scope, &passing.code);
    let in_this_run =
        |intervention| experiment(intervention, code.end, runs.spare_ticks + 2 * code.end.0);
    let open = cures
        .iter()
        .enumerate()
        .filter(|(_, cure)| cure.check.unknown > 0 && cure.check.broken < ENOUGH_BROKEN);
    let (indexes, experiments): (Vec<usize>, Vec<Experiment>) = open
        .filter_map(|(index, Cure { candidate, .. })| {
            let at = candidate.start_in(code)?;
            Some((index, in_this_run(Intervention { at, ..candidate.intervention.clone() })))
        })
        .unzip();
    let Some(first) =
        experiments.iter().map(|it| it.intervention.at).min().filter(|_| !runs.budget.is_late())
    else {
        return Ok((Vec::new(), 0));
    };
    let control = in_this_run(Intervention::none(first));
    let experimenter =
        Experimenter::open(&scope.recording, &control, None, runs.progress.callback());
    let experimenter = experimenter.map_err(SessionError::from)?;
    let control = &experimenter.control;
    let is_faithful = matches!(
        (&control.ending, scope.recording.image(scope.focus)?.ending),
        (WhatIfEnding::Exited(ours), Ending::Exited(recorded)) if *ours == recorded
    );
    if !is_faithful {
        return Ok((Vec::new(), control.cost));
    }
    let outcomes = experimenter
        .run(&experiments, &[], &|| runs.budget.is_late())
        .map_err(SessionError::from)?;
    let cost = outcomes.iter().flatten().map(|outcome| outcome.cost).sum();
    let judges_output =
        runs.oracle.judges_output() || scope.recording.run().expected_output.is_some();
    let verdicts = indexes.into_iter().zip(outcomes).filter_map(|(index, outcome)| {
        let outcome = outcome.filter(|it| !matches!(it.ending, WhatIfEnding::Inconclusive(_)))?;
        let verdict = match (
            outcome.ending == control.ending,
            outcome.output.digests[0] == control.output.digests[0],
        ) {
            (true, true) => PassingVerdict::Passed,
            (true, false) if !judges_output => PassingVerdict::Changed,
            _ => PassingVerdict::Broken,
        };
        Some((index, verdict))
    });
    Ok((verdicts.collect(), cost))
}

/// Fills in the check of each cure that lasts for the whole run.
pub fn try_passing_runs(
    runs: &mut WhatIfRuns<'_>,
    passing_runs: &[PassingRun<'_>],
    cures: &mut [Cure],
) -> Result<(), Error> {
    let mut count = cures.len();
    runs.budget.limit = CONFIRMED_BY;
    for group in passing_runs.chunks(RUNS_AT_ONCE) {
        // Near the end of the budget, only the most promising that have broken nothing go on.
        if runs.budget.share_spent() > HURRY_FROM {
            let hopeful = cures
                .iter()
                .enumerate()
                .filter(|(_, it)| it.check.unknown > 0 && it.check.broken == 0);
            count = count.min(hopeful.map(|it| it.0).nth(4 * MOST_FOR_LINE).unwrap_or(count));
        }
        for (verdicts, cost) in
            parallel::map(group, |passing| try_one_run(runs, passing, &cures[..count]))?
        {
            runs.budget.spend(cost);
            for (index, verdict) in verdicts {
                let check = &mut cures[index].check;
                check.unknown -= 1;
                match verdict {
                    PassingVerdict::Passed => check.passed += 1,
                    PassingVerdict::Changed => check.changed += 1,
                    PassingVerdict::Broken => check.broken += 1,
                }
            }
        }
        runs.budget.report(runs.progress)?;
    }
    runs.budget.limit = 1.0;
    Ok(())
}
