//! Learns the footprints of whole intervals, on all processors, for a search that has far to go.

use std::ops::{ControlFlow, Range};
use std::sync::{Mutex, PoisonError};

use ttd_trace_format::Position;

use super::{Source, Starter, Timeline};
use crate::session::error::{Result, SessionError};
use crate::session::replay::replica::TIME_SLICE;
use crate::session::{Direction, ReplayProgress};
use crate::worker::{Footprint, ProgressListener};

/// Each processor is given at most this many intervals at a time, since the search may end at the first.
const MOST_EACH: usize = 8;

impl Timeline {
    /// Of a stretch that is a whole interval: where it starts and ends.
    fn unknown_interval(&self, index: usize) -> Option<(Source, Range<Position>)> {
        let stretch = self.stretches.get(index).filter(|it| it.footprint.is_none())?;
        let Range { start, end } = self.extent(index);
        let is_whole = self.stretches.get(index + 1).is_none_or(|next| next.source.is_some());
        Some((stretch.source?, start..end.min(self.end))).filter(|_| is_whole && start < self.end)
    }

    /// False if it is not known, and the cache does not have it.
    fn recall_footprint(&mut self, index: usize) -> bool {
        if let (Some((_, extent)), Some(cache)) =
            (self.unknown_interval(index), &self.starter.cache)
        {
            self.stretches[index].footprint = cache.footprint(&extent).map(Into::into);
        }
        self.stretches[index].footprint.is_some()
    }

    /// Learns that of the stretch at `position`, if that is likely to be quicker than exploring it.
    pub(super) fn learn_footprint(
        &mut self,
        position: Position,
        direction: Direction,
    ) -> Result<()> {
        let first = self.index_at(position);
        if self.recall_footprint(first)
            || self.skipped == 0
            || self.unknown_interval(first).is_none()
        {
            return Ok(());
        }
        let lanes = self.lanes();
        let ahead: Vec<usize> = match direction {
            Direction::Forward => (first..self.stretches.len()).collect(),
            Direction::Backward => (0..=first).rev().collect(),
        };
        // The further a search has come, the further it is likely to go.
        let (count, mut work) = (lanes * (self.skipped / 32).clamp(1, MOST_EACH), Vec::new());
        for index in ahead {
            if work.len() < count && !self.recall_footprint(index) {
                work.extend(self.unknown_interval(index).map(|it| (index, it)));
            }
        }
        if work.len() < 2 {
            return Ok(());
        }
        let progress = self.progress_at(position);
        let surveyor =
            Surveyor { starter: &self.starter, listener: &self.worker_pool.listener, progress };
        let queue = Mutex::new(work.into_iter());
        let take_turns = || {
            let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
            let survey = |(index, (source, extent))| Ok((index, surveyor.survey(source, extent)?));
            std::iter::from_fn(next).map(survey).collect::<Result<Vec<_>>>()
        };
        let lanes: Vec<_> = std::thread::scope(|scope| {
            let others = Vec::from_iter((1..lanes).map(|_| scope.spawn(take_turns)));
            let own = take_turns();
            let joined = others
                .into_iter()
                .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            joined.chain([own]).collect()
        });
        for lane in lanes {
            for (index, footprint) in lane? {
                self.stretches[index].footprint = footprint.map(Into::into);
            }
        }
        Ok(())
    }
}

/// All that surveying needs of a timeline.
struct Surveyor<'a> {
    starter: &'a Starter,
    listener: &'a ProgressListener,
    progress: ReplayProgress,
}

impl Surveyor<'_> {
    /// `None` if the cache has lost the interval's state.
    fn survey(&self, source: Source, extent: Range<Position>) -> Result<Option<Footprint>> {
        let Some(mut replica) = self.starter.start(extent.start, source)? else { return Ok(None) };
        while !replica.has_reached(extent.end) {
            replica.advance(extent.end, TIME_SLICE)?;
            replica.worker.usage();
            if self.listener.report(self.progress) == ControlFlow::Break(()) {
                return Err(SessionError::Cancelled);
            }
        }
        let footprint = replica.take_footprint()?;
        self.starter.cache.iter().for_each(|cache| cache.store_footprint(&extent, &footprint));
        Ok(Some(footprint))
    }
}
