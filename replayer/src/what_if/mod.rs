//! What-if runs, as a client asks for them: many quick ones from an [`Experimenter`], or one that is
//! written as a trace by [`record_what_if`].

mod changed_trace;
mod starts;

use std::sync::{Arc, Mutex, PoisonError};

pub use self::changed_trace::record_what_if;
use self::starts::{Start, Starts};
use crate::ReplayError;
use crate::machine::{ExpectedOutput, Experiment, Landmark, WhatIfEnding, WhatIfOutcome};
use crate::recording::Recording;
use crate::session::{ProgressCallback, ReplayProgress};
use crate::worker::{Reply, Request, Worker, WorkerPool, out_of_turn, with_retries};

const MOST_IN_BATCH: usize = 128;
const LARGEST_COUNT: u64 = 1 << 48;
/// A reason may hold a path.
const LONGEST_REASON: usize = 20_000;

/// Makes what-if runs of one image. Several threads may use it at once, each with a worker of its own.
pub struct Experimenter {
    worker_pool: Arc<WorkerPool>,
    /// It has run the control, so its forks need translate next to nothing.
    origin: Mutex<Worker>,
    starts: Starts,
    /// What came of leaving the record and changing nothing.
    pub control: WhatIfOutcome,
}

/// A worker has run the trace's code, so its answer is a stranger's input.
fn is_credible(outcome: &WhatIfOutcome, landmarks: &[Landmark]) -> bool {
    let numbers = [outcome.cost, outcome.output.right_start, outcome.output.right_end];
    outcome.visits.len() == landmarks.len()
        && numbers.iter().all(|number| *number < LARGEST_COUNT)
        && !matches!(&outcome.ending, WhatIfEnding::Inconclusive(why) if why.len() > LONGEST_REASON)
}

fn ask(
    worker: &mut Worker,
    experiments: Vec<Experiment>,
    landmarks: &[Landmark],
) -> Result<Vec<WhatIfOutcome>, ReplayError> {
    let count = experiments.len();
    match worker.ask(&Request::Experiments { experiments, landmarks: landmarks.to_vec() })? {
        Reply::Outcomes(outcomes)
            if (1..=count).contains(&outcomes.len())
                && outcomes.iter().all(|outcome| is_credible(outcome, landmarks)) =>
        {
            Ok(outcomes)
        }
        _ => Err(out_of_turn()),
    }
}

impl Experimenter {
    /// `control` changes nothing, and no experiment may come before it. `on_progress` can cancel.
    pub fn open(
        recording: &Recording,
        control: &Experiment,
        expected: Option<&ExpectedOutput>,
        on_progress: ProgressCallback,
    ) -> Result<Self, ReplayError> {
        let worker_pool = WorkerPool::new(recording.clone());
        worker_pool.listener.replace(Some(on_progress));
        let starts = Starts::new(recording, control.intervention.at, expected)?;
        let (origin, control) = with_retries(|| {
            let mut origin = starts.worker_at(&worker_pool, starts.first)?;
            let outcome = ask(&mut origin, vec![control.clone()], &[])?.remove(0);
            Ok((origin, outcome))
        })?;
        Ok(Self { worker_pool, origin: origin.into(), starts, control })
    }

    fn worker_at(&self, start: Start) -> Result<Worker, ReplayError> {
        if start == self.starts.first {
            return self.origin.lock().unwrap_or_else(PoisonError::into_inner).fork();
        }
        with_retries(|| self.starts.worker_at(&self.worker_pool, start))
    }

    /// The outcome of each experiment, with its visits to the landmarks. Once `is_late` says so, the
    /// rest are not run.
    pub fn run(
        &self,
        experiments: &[Experiment],
        landmarks: &[Landmark],
        is_late: &dyn Fn() -> bool,
    ) -> Result<Vec<Option<WhatIfOutcome>>, ReplayError> {
        let mut order = Vec::from_iter(0..experiments.len());
        order.sort_by_key(|&index| experiments[index].intervention.at);
        let mut outcomes = vec![None; experiments.len()];
        let (mut rest, mut worker) = (&order[..], None);
        // A run that has gone astray can take its worker down. Those that may have are run alone.
        let mut alone = 0;
        while !rest.is_empty() && !is_late() {
            if self.worker_pool.listener.report(ReplayProgress::new(0, 1)).is_break() {
                return Err(ReplayError::Abandoned);
            }
            let start_of = |index: &usize| self.starts.before(experiments[*index].intervention.at);
            let start = start_of(&rest[0]);
            let running = match &mut worker {
                Some((its_start, running)) if *its_start == start => running,
                other => {
                    *other = None;
                    &mut other.insert((start, self.worker_at(start)?)).1
                }
            };
            let with_same_start = rest.partition_point(|index| start_of(index) == start);
            let count = with_same_start.min(if alone > 0 { 1 } else { MOST_IN_BATCH });
            let batch = rest[..count].iter().map(|&index| experiments[index].clone()).collect();
            let answered = match ask(running, batch, landmarks) {
                Ok(answered) => answered,
                Err(ReplayError::Abandoned) => return Err(ReplayError::Abandoned),
                Err(_) if count > 1 => {
                    (worker, alone) = (None, count);
                    continue;
                }
                Err(error) => {
                    log::debug!("an experiment lost its worker: {error}");
                    (worker, alone) = (None, 0);
                    let why = "a worker that its wild writes had not damaged";
                    vec![WhatIfOutcome::lost(&experiments[rest[0]], landmarks.len(), why)]
                }
            };
            alone = alone.saturating_sub(1);
            let (done, later) = rest.split_at(answered.len());
            done.iter().zip(answered).for_each(|(&index, outcome)| outcomes[index] = Some(outcome));
            rest = later;
        }
        Ok(outcomes)
    }
}
