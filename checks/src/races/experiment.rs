//! Shows which race a failure depends on.
//!
//! The run is made twice from the earlier access on, with the two accesses forced into one order and into
//! the other. The race mattered if the recorded order fails as the run did, and the other passes.

use std::time::{Duration, Instant};

use ttd_replayer::machine::{
    Alteration, ExpectedOutput, Experiment, Intervention, Postponement, WhatIfEnding, WhatIfOutcome,
};
use ttd_replayer::recording::Recording;
use ttd_replayer::session::{ProgressCallback, SessionError};
use ttd_replayer::what_if::Experimenter;
use ttd_trace_format::{Ending, ImageId, Position, Tick};

use super::lost_updates::LostUpdate;
use super::watched::{Access, Instance};

/// A run that no longer fails may have further to go than the recorded one had.
const SPARE_TICKS: u64 = 50_000_000;
const TRIALS_IN_BATCH: usize = 16;

/// How the recorded process failed.
pub struct FailedRun {
    ending: WhatIfEnding,
    expected_output: Option<Vec<u8>>,
    end: Tick,
    experiment_time: Duration,
}

/// Two runs that differ in the order of two accesses.
pub struct Trial {
    recorded: Intervention,
    reversed: Intervention,
}

impl FailedRun {
    /// `None` if it passed, or ended in a way that no experiment can repeat.
    pub fn of(
        recording: &Recording,
        image: ImageId,
        end: Tick,
        experiment_time: Duration,
    ) -> Result<Option<Self>, SessionError> {
        let has_failed = recording
            .run()
            .end
            .as_ref()
            .is_some_and(|it| it.verdict == ttd_trace_format::Verdict::Fail);
        let expected_output = recording.expected_output()?;
        let ending = match recording.image(image)?.ending {
            Ending::Exited(status) if status != 0 || expected_output.is_some() => {
                WhatIfEnding::Exited(status)
            }
            Ending::Signalled(signal) => WhatIfEnding::Signalled(signal),
            Ending::Deadlocked | Ending::TimedOut => WhatIfEnding::Deadlocked,
            _ => return Ok(None),
        };
        Ok(has_failed.then_some(Self { ending, expected_output, end, experiment_time }))
    }

    fn ticks_from(&self, at: Position) -> u64 {
        self.end.0.saturating_sub(at.tick.0).saturating_mul(2).saturating_add(SPARE_TICKS)
    }

    /// The thread at `at` makes `steps` instructions, and then waits until another has made an access like `other`.
    fn postponed(
        &self,
        at: Position,
        steps: u8,
        other: &Access,
        resumes_at_once: bool,
    ) -> Intervention {
        let postponement = Postponement {
            steps,
            next: other.moment.thread,
            instruction: other.moment.position.pc,
            address: other.routine.is_empty().then_some(other.span.start),
            resumes_at_once,
            ticks: self.ticks_from(at),
        };
        Intervention::once(at, vec![Alteration::Postpone(postponement)])
    }

    /// Either thread may go on first after the two accesses. A routine's access is not made at its first
    /// instruction, so the record itself supplies that order.
    pub fn trials_of_race(
        &self,
        Instance { accesses: [first, second], .. }: &Instance,
    ) -> Vec<Trial> {
        let at = first.moment.position;
        let ways = if second.routine.is_empty() { &[true, false][..] } else { &[false] };
        Vec::from_iter(ways.iter().map(|&at_once| Trial {
            recorded: match first.routine.is_empty() {
                true => self.postponed(at, 1, second, at_once),
                false => Intervention::none(second.moment.position),
            },
            reversed: self.postponed(at, 0, second, at_once),
        }))
    }

    /// The reading thread waits before it takes its lock, so that the other can write first.
    pub fn trial_of_lost_update(&self, update: &LostUpdate) -> Option<Trial> {
        let at = update.read.locks.first()?.taken.position;
        Some(Trial {
            recorded: Intervention::none(update.write.moment.position),
            reversed: self.postponed(at, 0, &update.lost, true),
        })
    }

    fn passes(&self, outcome: &WhatIfOutcome) -> bool {
        outcome.ending == WhatIfEnding::Exited(0)
            && self.expected_output.as_ref().is_none_or(|it| outcome.output.is_all_of(it))
    }

    /// The index of the first trial that shows its accesses to matter.
    pub fn first_proof(
        &self,
        recording: &Recording,
        trials: &[&Trial],
        on_progress: ProgressCallback,
    ) -> Result<Option<usize>, SessionError> {
        let Some(first) = trials.iter().flat_map(|it| [it.recorded.at, it.reversed.at]).min()
        else {
            return Ok(None);
        };
        let experiment = |it: &Intervention| Experiment::new(it.clone(), self.ticks_from(it.at));
        let expected =
            self.expected_output.clone().map(|bytes| ExpectedOutput { bytes, required: None });
        let experimenter = Experimenter::open(
            recording,
            &experiment(&Intervention::none(first)),
            expected.as_ref(),
            on_progress,
        )?;
        let started = Instant::now();
        let is_late = || started.elapsed() > self.experiment_time;
        for (number, batch) in trials.chunks(TRIALS_IN_BATCH).enumerate() {
            let experiments = Vec::from_iter(
                batch.iter().flat_map(|it| [&it.recorded, &it.reversed].map(experiment)),
            );
            let outcomes = experimenter.run(&experiments, &[], &is_late)?;
            let is_proof = |pair: &[Option<WhatIfOutcome>]| matches!(pair, [Some(recorded), Some(reversed)] if recorded.ending == self.ending && !self.passes(recorded) && self.passes(reversed));
            if let Some(index) = outcomes.chunks(2).position(is_proof) {
                return Ok(Some(number * TRIALS_IN_BATCH + index));
            }
        }
        Ok(None)
    }
}
