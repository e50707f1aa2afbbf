//! Lists the hits of whole intervals on all processors, and hands them on in order.

use std::ops::{ControlFlow, Range};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Mutex, PoisonError};

use ttd_trace_format::Position;

use super::{Source, Starter, Timeline};
use crate::session::error::{Result, SessionError};
use crate::worker::Request;
use crate::worker::search::{KeptHit, SearchResult, SearchTarget};

pub const HITS_IN_BATCH: usize = 4096;
/// An interval whose turn has not come waits once it has so many batches.
const WAITING_BATCHES: usize = 64;

type Batch = Result<SearchResult>;

impl Timeline {
    /// Where the first interval after `position` begins.
    pub fn next_interval(&self, position: Position) -> Option<Position> {
        let later = &self.stretches[self.index_at(position) + 1..];
        later.iter().find(|stretch| stretch.source.is_some()).map(|stretch| stretch.start)
    }

    /// `within` begins at an interval. Returns how far the search got: to its start if it does not
    /// pay, to an interval whose state is lost, or to its end. It is `None` if `visit` broke.
    pub fn search_intervals(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
        visit: &mut dyn FnMut(SearchResult) -> ControlFlow<()>,
    ) -> Result<Option<Position>> {
        let starts = self.stretches.iter().filter(|it| within.contains(&it.start));
        let starts = Vec::from_iter(starts.filter_map(|it| Some((it.start, it.source?))));
        let lanes = self.lanes().min(starts.len());
        if lanes < 2 || starts[0].0 != within.start {
            return Ok(Some(within.start));
        }
        let ends = starts.iter().skip(1).map(|(start, _)| *start).chain([within.end]);
        let (work, answers): (Vec<_>, Vec<_>) = (starts.iter().zip(ends))
            .map(|(&(start, source), end)| {
                let (sender, batches) = sync_channel(WAITING_BATCHES);
                ((source, start..end, sender), (start, batches))
            })
            .unzip();
        let queue = Mutex::new(work.into_iter());
        let progress = self.progress_at(within.start);
        let (starter, listener) = (&self.starter, &self.worker_pool.listener);
        let first_tick = self.start.tick;
        std::thread::scope(|scope| {
            for _ in 0..lanes {
                scope.spawn(|| {
                    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
                    for (source, extent, sender) in std::iter::from_fn(next) {
                        if !search(starter, source, extent, target, &sender) {
                            return;
                        }
                    }
                });
            }
            // Returning drops what is left of the receivers, which ends the lanes.
            for (start, batches) in answers {
                let mut is_lost = true;
                for batch in batches {
                    let (batch, mut progress) = (batch?, progress);
                    (is_lost, progress.done) = (false, batch.position.tick - first_tick);
                    if listener.report(progress).is_break() {
                        return Err(SessionError::Cancelled);
                    }
                    if visit(batch).is_break() {
                        return Ok(None);
                    }
                }
                if is_lost {
                    return Ok(Some(start));
                }
            }
            Ok(Some(within.end))
        })
    }
}

/// Sends nothing if the interval's state is lost. False if nobody listens any more.
fn search(
    starter: &Starter,
    source: Source,
    extent: Range<Position>,
    target: &SearchTarget,
    sender: &SyncSender<Batch>,
) -> bool {
    let run = || {
        let Some(mut replica) = starter.start(extent.start, source)? else { return Ok(true) };
        replica.worker.ask(&Request::Summarise(false))?;
        replica.worker.ask(&Request::Aim(target.clone()))?;
        while !replica.has_reached(extent.end) {
            let batch = replica.search(extent.end, None, KeptHit::First(HITS_IN_BATCH))?;
            replica.worker.usage();
            if sender.send(Ok(batch)).is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    };
    run().unwrap_or_else(|error| sender.send(Err(error)).is_ok())
}
