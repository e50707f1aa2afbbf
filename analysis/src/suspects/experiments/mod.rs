//! Looks for *cures*: changes under which the failing run passes.
//!
//! The `candidates` are mutations of the instructions that ran, flips of single branches, and values
//! from passing runs. The `search` runs the most promising for as long as the `budget` lasts. Each
//! cure is then put through `confirm` and tried on any `other_failures`, and `signs` turns what is left into evidence. So does
//! the code that the mended runs have `avoided`, and `guards` weighs a condition against its statement.

mod avoided;
mod budget;
mod candidates;
mod confirm;
mod guards;
mod other_failures;
mod search;
mod signs;

use std::num::NonZero;

use ttd_replayer::machine::{Experiment, Intervention, Landmark, WhatIfEnding, WhatIfOutcome};
use ttd_replayer::session::{Session, SessionError};
use ttd_replayer::what_if::Experimenter;
use ttd_text::{counted, grouped};
use ttd_trace_format::{Ending, Position, Tick};

use self::budget::Budget;
pub use self::confirm::PassingRunsCheck;
pub use self::signs::Cure;
use super::gatherer::{FailurePoint, Gatherer};
use super::oracle::Oracle;
use super::values::UnusualValue;
use crate::Error;
use crate::compare::neighbours::CountedRun;
use crate::paths::executed_code::ExecutedCode;
use crate::runs::parallel;
use crate::runs::progress::{Progress, Stage};
use crate::runs::side::Side;

/// A what-if run may take this many ticks, beyond twice what the recorded run had left.
const SPARE_TICKS: u64 = 30_000;
/// Cures are checked against at most this many passing runs, the nearest first.
const MOST_PASSING_RUNS: usize = 64;
/// With a scarce budget, nothing is changed before the first of so many lines.
const LINES_OF_VERY_LONG_RUN: usize = 6;
/// Fewer experiments than this are not worth another worker.
const LEAST_FOR_WORKER: usize = 16;

/// A passing run of the failing run's build.
struct PassingRun<'a> {
    run: &'a CountedRun,
    code: ExecutedCode,
}

/// Makes what-if runs of the failing image, on all processors and within a budget.
pub struct WhatIfRuns<'a> {
    pub oracle: &'a Oracle,
    experimenter: Experimenter,
    progress: &'a Progress,
    budget: Budget,
    end: Tick,
    spare_ticks: u64,
    /// As many as there is memory for.
    most_workers: usize,
    tried: usize,
    /// What each inconclusive run needed.
    inconclusive: Vec<String>,
}

fn experiment(intervention: Intervention, end: Tick, spare_ticks: u64) -> Experiment {
    let ticks = 2 * (end - intervention.at.tick) + spare_ticks;
    Experiment::new(intervention, ticks)
}

impl WhatIfRuns<'_> {
    fn experiment(&self, intervention: &Intervention) -> Experiment {
        experiment(intervention.clone(), self.end, self.spare_ticks)
    }

    /// `None` for each that there was no time for.
    pub fn run(
        &mut self,
        interventions: &[Intervention],
        landmarks: &[Landmark],
    ) -> Result<Vec<Option<WhatIfOutcome>>, Error> {
        self.run_experiments(
            &Vec::from_iter(interventions.iter().map(|it| self.experiment(it))),
            landmarks,
        )
    }

    fn run_experiments(
        &mut self,
        experiments: &[Experiment],
        landmarks: &[Landmark],
    ) -> Result<Vec<Option<WhatIfOutcome>>, Error> {
        let processors =
            std::thread::available_parallelism().map_or(1, NonZero::get).min(self.most_workers);
        let is_long = self.end.0 > 1_000_000;
        let workers =
            processors.min(experiments.len().div_ceil(if is_long { 1 } else { LEAST_FOR_WORKER }));
        let shares = parallel::map(&Vec::from_iter(0..workers), |&worker| {
            let share = Vec::from_iter(experiments.iter().skip(worker).step_by(workers).cloned());
            let outcomes = self.experimenter.run(&share, landmarks, &|| self.budget.is_late());
            outcomes.map(Vec::into_iter).map_err(SessionError::from)
        });
        let mut shares = shares?;
        let outcomes =
            Vec::from_iter((0..experiments.len()).map(|it| shares[it % workers].next().flatten()));
        for outcome in outcomes.iter().flatten() {
            self.tried += 1;
            self.budget.spend(outcome.cost);
            if let WhatIfEnding::Inconclusive(what) = &outcome.ending {
                self.inconclusive.push(what.clone());
            }
        }
        self.budget.report(self.progress)?;
        Ok(outcomes)
    }
}

impl<'a> Gatherer<'a> {
    pub fn experiment(
        &mut self,
        session: &mut Session,
        oracle: &Oracle,
        failure: Option<&FailurePoint>,
        odd_values: &[UnusualValue],
    ) -> Result<(), Error> {
        let (failing, progress) = (&self.counted_runs[0].peer, self.progress);
        let budget = Budget::new(self);
        progress.begin(Stage::Experimenting, Budget::STEPS);
        let (code, passing_runs) = self.executed_code()?;
        if code.blocks.is_empty() {
            return Ok(());
        }
        // A worker also holds what each page had before it was changed.
        let most_workers = (failing.scope.recording.room_for_copies() / 2).max(1);
        if most_workers == 1 {
            session.replay_mut().release_checkpoints();
        }

        // A run that ended early may have as far to go as a passing one had.
        let lengths = passing_runs.iter().map(|it| it.code.end.0);
        let mut lengths = Vec::from_iter(lengths.chain([self.comparison.passing.scope.length()]));
        lengths.sort();
        let has_exited = self.comparison.failing.ending == Ending::Exited(0);
        let usual = lengths[if has_exited { lengths.len() * 2 / 3 } else { lengths.len() - 1 }];
        let spare_ticks = SPARE_TICKS + usual.clamp(code.end.0 / 2, 16 * code.end.0.max(1_000_000));
        let start = if budget.is_scarce { self.start_of_likeliest(&code) } else { code.start };
        let control = experiment(Intervention::none(start), code.end, spare_ticks);
        let experimenter = Experimenter::open(
            &failing.scope.recording,
            &control,
            oracle.output.as_ref(),
            progress.callback(),
        );
        let (experimenter, end) = (experimenter.map_err(SessionError::from)?, code.end);
        let mut runs = WhatIfRuns {
            oracle,
            experimenter,
            progress,
            budget,
            end,
            spare_ticks,
            most_workers,
            tried: 0,
            inconclusive: Vec::new(),
        };
        let has_threads = session.all_threads().len() > 1;
        if oracle.is_met(&runs.experimenter.control) {
            self.ranking.notes.push(match has_threads {
                true => "the run passes unchanged if its threads take turns differently, so the fault may be a race".into(),
                false => "the run passes unchanged in the sandbox, so it may fail because of a signal or another process".into(),
            });
            if !has_threads {
                return Ok(());
            }
        }

        let mut check = None;
        if let Some(failure) = failure.filter(|it| !it.is_crash() && !oracle.judges_output()) {
            check = self.find_check(failure, &mut runs)?;
            self.mark_check(session, failure, check)?;
        }
        let instructions = self.instructions_by_line(&code);
        self.note_dispatches(&code, &instructions, &passing_runs);
        let mut candidates = self.candidates(
            session,
            &code,
            &instructions,
            &passing_runs,
            runs.budget.most_candidates(&code),
        );
        candidates.extend(self.value_candidates(session, odd_values)?);
        candidates.retain(|it| it.intervention.at >= start);
        let mut trial = search::Search::new(&code, check);
        let mut cures = trial.run(self, &mut runs, candidates)?;
        log::debug!("{} of {} what-if runs mend the run", cures.len(), runs.tried);
        confirm::keep_true_cures(self, &mut runs, &trial, &passing_runs, has_threads, &mut cures)?;
        confirm::try_passing_runs(&mut runs, &passing_runs, &mut cures)?;
        self.try_other_failures(&runs, &code, &mut cures)?;
        cures.iter_mut().for_each(|cure| self.move_to_line_of_token(cure));
        let all = self
            .counted_runs
            .iter()
            .filter(|it| !it.peer.has_failed && it.peer.pairing.shares_machine_code());
        let counts = signs::PassingRunCounts { all: all.count(), changeable: passing_runs.len() };
        self.note_cures(&cures, counts);
        if !runs.budget.is_scarce {
            self.note_avoided_code(&mut runs, &code, &instructions, &cures)?;
        }
        self.note_weak_conditions(&code, &instructions);

        (self.ranking.what_if_runs, self.ranking.inconclusive_runs) =
            (runs.tried, runs.inconclusive.len());
        self.ranking.has_candidates_left = trial.has_candidates_left;
        let is_blind = self.cures.is_empty() && 2 * runs.inconclusive.len() > runs.tried;
        if let Some(what) = runs.inconclusive.first().filter(|_| is_blind) {
            self.ranking.notes.push(format!(
                "{} of {} were inconclusive, the first because it needed {what}",
                grouped(runs.inconclusive.len() as u64),
                counted(runs.tried, "what-if run")
            ));
        }
        Ok(())
    }

    /// The tick in which the first of the likeliest lines ran, or in which the runs parted if that is earlier.
    fn start_of_likeliest(&self, code: &ExecutedCode) -> Position {
        let lines = self.likeliest().into_iter().take(LINES_OF_VERY_LONG_RUN);
        let firsts = lines.map(|line| self.counted_runs[0].execution_counts.first[line]);
        let parting = self.comparison.divergence.as_ref().and_then(|it| it.failing.position);
        let ticks =
            firsts.chain(parting).filter(|it| it.image == code.start.image).map(|it| it.tick);
        Position { tick: ticks.min().unwrap_or_default(), ..code.start }.max(code.start)
    }

    /// Of the failing run, and of the passing runs that a mutation of its code can be applied to, the
    /// nearest first.
    fn executed_code(&self) -> Result<(ExecutedCode, Vec<PassingRun<'a>>), Error> {
        let (failing, all) = (&self.counted_runs[0], self.counted_runs.iter());
        let all = Vec::from_iter(all.filter(|it| !it.peer.has_failed));
        let nearest = self.comparison.neighbours.iter().filter_map(|it| all.get(it.index).copied());
        let usable = nearest
            .filter(|it| it.peer.pairing.shares_machine_code() && self.is_worth_replaying(it))
            .take(MOST_PASSING_RUNS);
        let (usable, program) =
            (Vec::from_iter(usable), failing.peer.pairing.program(Side::Failing));
        let runs = [&[failing], &usable[..]].concat();
        let mut codes =
            parallel::map(&runs, |run| ExecutedCode::of(&run.peer.scope, program, self.progress))?;
        let code = codes.remove(0);
        let passing =
            usable.into_iter().zip(codes).filter(|(_, theirs)| code.is_laid_out_like(theirs));
        let passing = passing.map(|(run, code)| PassingRun { run, code }).collect();
        Ok((code, passing))
    }
}
