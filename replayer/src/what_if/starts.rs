//! The stored states from which what-if runs can start, so that they need not replay all that came before.

use std::sync::Arc;

use ttd_trace_format::{Effect, Position, Tick};

use crate::ReplayError;
use crate::machine::ExpectedOutput;
use crate::recording::Recording;
use crate::worker::{Request, Worker, WorkerPool};

/// The position of a stored state, or `None` for the start of the image.
pub(super) type Start = Option<Position>;

pub(super) struct Starts {
    control: Position,
    /// A run is judged by all that its image prints, and a state does not hold what was printed
    /// before it. So these end at the first output.
    states: Vec<Position>,
    expected: Option<ExpectedOutput>,
    /// Where the control starts.
    pub first: Start,
}

impl Starts {
    pub fn new(
        recording: &Recording,
        control: Position,
        expected: Option<&ExpectedOutput>,
    ) -> Result<Self, ReplayError> {
        let image = recording.image(control.image)?;
        let mut states = Vec::from_iter(image.states().iter().map(|state| state.position));
        if let Some(last) = states.last().copied() {
            let mut first_output = Tick(u64::MAX);
            recording.scan_events(image, |event, effects| {
                if effects.iter().any(|effect| matches!(effect, Effect::Output { .. })) {
                    first_output = event.tick;
                }
                event.tick < first_output && event.tick <= last.tick
            })?;
            states.retain(|state| state.tick < first_output);
        }
        let starts = Self { control, states, expected: expected.cloned(), first: None };
        Ok(Self { first: starts.before(control), ..starts })
    }

    pub fn before(&self, at: Position) -> Start {
        self.states[..self.states.partition_point(|state| state.tick < at.tick)].last().copied()
    }

    pub fn worker_at(&self, pool: &Arc<WorkerPool>, start: Start) -> Result<Worker, ReplayError> {
        let mut blank = Worker::start(pool)?;
        let mut worker = match start {
            None => blank.fork_into(self.control.image)?,
            Some(state) => {
                let mut worker = blank.fork()?;
                worker.begin_before(state)?;
                worker
            }
        };
        if let Some(expected) = &self.expected {
            worker.ask(&Request::Expect(expected.clone()))?;
        }
        Ok(worker)
    }
}
