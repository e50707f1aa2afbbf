//! Makes what-if runs in a worker: many from one savepoint, or one that is recorded.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use ttd_trace_format::{Address, Position};

use super::journal::{Journal, RecordedWhatIf};
use super::printed::{Capture, ExpectedOutput, OutputSummary, Printed};
use super::record::Record;
use super::{Intervention, RunState, WhatIf, WhatIfEnding, inconclusive};
use crate::machine::{Failure, Machine, Outside};
use crate::worker::run_observed::run_observed;

/// A worker answers with what it has after about this long.
const LONGEST_BATCH: Duration = Duration::from_millis(100);
/// What these take, in the time of a tick: an experiment that does nothing, an event, putting a
/// page back, moving the savepoint, and each page that must then be copied again.
const EXPERIMENT_COST: u64 = 6000;
const EVENT_COST: u64 = 60;
const RESTORE_COST: u64 = 60;
const SAVE_COST: u64 = 20_000;
const COPY_COST: u64 = 1000;
/// The ticks for which one thread runs while others wait, unless the experiment says otherwise.
const USUAL_TURN: u64 = 100_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Experiment {
    pub intervention: Intervention,
    /// The most that it may run for, from the intervention on.
    pub ticks: u64,
    /// For how many ticks one thread runs while others wait.
    pub turn_ticks: u64,
}

impl Experiment {
    pub fn new(intervention: Intervention, ticks: u64) -> Self {
        Self { intervention, ticks, turn_ticks: USUAL_TURN }
    }
}

/// An instruction whose executions are counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Landmark {
    pub address: Address,
    /// If set, only those count after which the run goes on here.
    pub next: Option<Address>,
}

impl From<Address> for Landmark {
    fn from(address: Address) -> Self {
        Self { address, next: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhatIfOutcome {
    pub ending: WhatIfEnding,
    /// Where it ended.
    pub end: Position,
    /// Of the whole image, so with what it printed before the intervention.
    pub output: OutputSummary,
    /// How often it came to each landmark after the intervention.
    pub visits: Vec<u32>,
    /// What it cost, in the time of a tick. The same experiment always costs the same.
    pub cost: u64,
}

impl WhatIfOutcome {
    /// For a run that took its worker down with it.
    pub(crate) fn lost(experiment: &Experiment, landmarks: usize, why: &str) -> Self {
        let (end, output) = (experiment.intervention.at, OutputSummary::default());
        let (visits, cost) = (vec![0; landmarks], experiment.ticks);
        Self { ending: inconclusive(why), end, output, visits, cost }
    }
}

/// What a worker keeps from one batch of experiments to the next.
#[derive(Default)]
pub struct Experiments {
    record: Option<Record>,
    /// Up to the savepoint.
    printed: Printed,
    /// The ticks that have been spent on getting from the savepoint to interventions.
    replayed: u64,
}

/// False if the run never was at that position.
fn replay_to(
    machine: &mut Machine,
    outside: &mut dyn Outside,
    printed: &mut Printed,
    bound: Position,
) -> Result<bool, Failure> {
    run_observed(machine, &mut Capture { outside, printed }, bound, Duration::MAX, &mut ())?;
    let reached = machine.position();
    Ok(reached == bound || bound.pc == Address(0) && reached.tick == bound.tick)
}

impl Experiments {
    /// Call at the start of the image.
    pub fn expect(&mut self, expected: ExpectedOutput) {
        self.printed = Printed::expecting(expected);
    }

    /// Runs the first few or all. They must be in order of position, and after any earlier batch.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
        experiments: &[Experiment],
        landmarks: &[Landmark],
    ) -> Result<Vec<WhatIfOutcome>, Failure> {
        let started = Instant::now();
        let mut outcomes = Vec::new();
        for experiment in experiments {
            self.move_savepoint_towards(machine, outside, experiment.intervention.at)?;
            outcomes.push(self.run_one(machine, outside, experiment, landmarks)?);
            machine.restore(outside)?;
            if started.elapsed() > LONGEST_BATCH {
                break;
            }
        }
        Ok(outcomes)
    }

    /// It moves once staying has cost as much as moving does.
    fn move_savepoint_towards(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
        at: Position,
    ) -> Result<(), Failure> {
        self.replayed += at.tick.0.saturating_sub(machine.position().tick.0);
        let cost_of_moving = |pages: usize| SAVE_COST + COPY_COST * pages as u64;
        if machine.pages_to_restore().is_none_or(|pages| self.replayed > cost_of_moving(pages)) {
            machine.drop_savepoint()?;
            replay_to(machine, outside, &mut self.printed, Position { pc: Address(0), ..at })?;
            self.replayed = 0;
            machine.save()?;
        }
        Ok(())
    }

    fn run_one(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
        experiment: &Experiment,
        landmarks: &[Landmark],
    ) -> Result<WhatIfOutcome, Failure> {
        let Experiment { intervention, ticks, turn_ticks } = experiment;
        let mut printed = self.printed.clone();
        if !replay_to(machine, outside, &mut printed, intervention.at)? {
            return Ok(WhatIfOutcome::lost(
                experiment,
                landmarks.len(),
                "a position that never was",
            ));
        }
        let repeated = intervention.repetition.as_ref().map(|repetition| repetition.address);
        machine.engine.set_probes(landmarks.iter().map(|it| it.address).chain(repeated));
        let record = match &mut self.record {
            Some(record) => record,
            unread => unread.insert(Record::read(machine)?),
        };
        let state = &mut RunState::new(machine, record, printed, *turn_ticks);
        let ending = WhatIf { machine, outside, record, state }.run(intervention, *ticks);
        let end = machine.position();
        Ok(WhatIfOutcome {
            ending,
            end,
            output: state.printed.summary(),
            visits: landmarks.iter().map(|it| state.visits.get(it).copied().unwrap_or(0)).collect(),
            cost: EXPERIMENT_COST
                + (end.tick - state.began)
                + EVENT_COST * state.events
                + RESTORE_COST * machine.pages_to_restore().unwrap_or(0) as u64,
        })
    }

    /// Runs one with a journal. The machine must have followed the record so far, and is of no
    /// further use.
    pub fn record(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
        experiment: &Experiment,
    ) -> Result<RecordedWhatIf, Failure> {
        let Experiment { intervention, ticks, turn_ticks } = experiment;
        let mut printed = std::mem::take(&mut self.printed);
        if !replay_to(machine, outside, &mut printed, intervention.at)? {
            return Err(Failure::System(format!("the run never was at {}", intervention.at)));
        }
        machine.engine.summarise(false);
        machine.set_watched(Vec::new(), false);
        machine.engine.set_probes(intervention.repetition.as_ref().map(|it| it.address));
        let record = &mut Record::read(machine)?;
        let state = &mut RunState::new(machine, record, printed, *turn_ticks);
        state.journal = Some(Journal::begin(machine));
        let mut what_if = WhatIf { machine, outside, record, state };
        let ending = what_if.run(intervention, *ticks);
        what_if.close_journal(ending)
    }
}
