//! Branch logs that a trace keeps only as digests. Replay makes them again, each is checked against
//! its digest, and a temporary file keeps them so that a second reading costs no second replay.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;
use ttd_trace_format::{
    Address, Archived, Branches, Chunk, ImageId, Position, Spill, Spilled, Tick,
};

use super::{Error, Recording};
use crate::ReplayError;
use crate::worker::{Reply, Request, Worker, WorkerPool, out_of_turn, with_retries};

/// Logs past this many bytes are not kept, and are made again each time.
const LARGEST_SPILL: u64 = 2 << 30;
/// So that a few readers at different places do not send each other back to the start.
const MOST_IDLE_WORKERS: usize = 4;

/// What has been regenerated of one run.
#[derive(Default)]
pub struct Regenerated(Mutex<RegeneratedLogs>);

#[derive(Default)]
struct RegeneratedLogs {
    spill: Option<Spill>,
    kept: FxHashMap<(ImageId, Tick), Spilled>,
    idle: Vec<IdleWorker>,
}

/// A worker that has not yet logged any tick from `tick` on.
struct IdleWorker {
    worker: Worker,
    image: ImageId,
    tick: Tick,
}

impl RegeneratedLogs {
    fn fetch(&self, chunk: &Chunk) -> Option<Archived<Branches>> {
        let spilled = self.kept.get(&(chunk.summary.key.image, chunk.summary.first_tick))?;
        self.spill.as_ref()?.fetch(*spilled)
    }

    /// Without room for it, the log will only have to be made again.
    fn keep(&mut self, chunk: &Chunk, log: &Archived<Branches>) {
        if self.spill.is_none() {
            self.spill = tempfile::tempfile().ok().map(Spill::new);
        }
        if let Some(spill) = self.spill.as_mut().filter(|spill| spill.size() < LARGEST_SPILL)
            && let Ok(spilled) = spill.keep(log)
        {
            self.kept.insert((chunk.summary.key.image, chunk.summary.first_tick), spilled);
        }
    }

    /// The worker that is nearest before a chunk, unless it is before `least`.
    fn take_cursor(&mut self, chunk: &Chunk, least: Tick) -> Option<IdleWorker> {
        let (image, tick) = (chunk.summary.key.image, chunk.summary.first_tick);
        let usable = self.idle.iter().enumerate();
        let usable = usable
            .filter(|(_, cursor)| cursor.image == image && (least..=tick).contains(&cursor.tick));
        let nearest = usable.max_by_key(|(_, cursor)| cursor.tick)?.0;
        Some(self.idle.remove(nearest))
    }

    fn leave_cursor(&mut self, cursor: IdleWorker) {
        if self.idle.len() == MOST_IDLE_WORKERS {
            self.idle.remove(0);
        }
        self.idle.push(cursor);
    }
}

impl Recording {
    /// A chunk's branch log. If the trace has only its digest, this replays as far as the chunk.
    pub fn branches(&self, chunk: &Chunk) -> Result<Archived<Branches>, Error> {
        if let Some(stored) = self.trace.branches(chunk).map_err(|cause| self.error(cause))? {
            return Ok(stored);
        }
        if let Some(kept) = self.store().fetch(chunk) {
            return Ok(kept);
        }
        with_retries(|| self.regenerate(chunk)).map_err(|error| match error {
            ReplayError::Recording(error) => error,
            other => Error::Regeneration(other.into()),
        })
    }

    fn store(&self) -> MutexGuard<'_, RegeneratedLogs> {
        self.regenerated.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn regenerate(&self, chunk: &Chunk) -> Result<Archived<Branches>, ReplayError> {
        let (image, summary) = (chunk.summary.key.image, &chunk.summary);
        let first = Position { image, tick: summary.first_tick, pc: Address(u64::MAX) };
        let states = self.image(image)?.states().iter().map(|it| it.position.tick);
        let nearest = states.take_while(|tick| *tick <= first.tick).last();
        let cursor = self.store().take_cursor(chunk, nearest.unwrap_or_default());
        let mut worker = match cursor {
            Some(cursor) => cursor.worker,
            None => {
                // The workers must not keep alive the store that holds them.
                let detached = Self { regenerated: Default::default(), ..self.clone() };
                let mut worker = Worker::start(&WorkerPool::new(detached))?.fork()?;
                worker.begin_before(first)?;
                worker
            }
        };
        let Reply::Branches(bytes) = worker.ask(&Request::Branches(summary.end_tick))? else {
            return Err(out_of_turn());
        };
        let is_right = |log: &Archived<Branches>| {
            log.reader().ticks_left() == summary.end_tick - summary.first_tick
                && log.digest() == summary.branch_digest
        };
        let log = Archived::validate(bytes).filter(is_right).ok_or_else(out_of_turn)?;
        let has_more = summary.end_tick < self.image(image)?.end_tick();
        let mut store = self.store();
        store.keep(chunk, &log);
        if has_more {
            store.leave_cursor(IdleWorker { worker, image, tick: summary.end_tick });
        }
        Ok(log)
    }
}
