//! Replays a stretch for the first time, and leaves checkpoints and footprints behind.
//!
//! The worker that does it, the *leader*, runs no further than has been asked about. It then waits as the
//! checkpoint of the stretch that is still to be explored.

use std::sync::Arc;
use std::time::{Duration, Instant};

use ttd_trace_format::Position;

use super::{Source, Stretch, Timeline};
use crate::session::error::Result;
use crate::session::replay::checkpoint_interval::INTERVAL;
use crate::session::replay::replica::Replica;
use crate::worker::{Footprint, Request};

/// A state goes to the cache after this much replay, and no sooner than it takes to store it twice.
const LEAST_BETWEEN_CACHED: Duration = Duration::from_secs(1);
const INTERVAL_PER_COST: u32 = 2;
/// What storing is taken to cost until it has been measured.
const BYTES_A_SECOND: f64 = 1e9;

#[derive(Default)]
pub struct CacheSpacing {
    /// Of the last state that was stored: the time that it took, and its size.
    last: Option<(Duration, u64)>,
    has_failed: bool,
}

impl Timeline {
    /// Nothing is left to run at the end.
    pub(super) fn is_explored(&self, index: usize) -> bool {
        self.stretches[index].cost.is_some() || self.stretches[index].start >= self.end
    }

    /// Makes sure of a checkpoint shortly before `position`, and of the footprint from there to past it.
    pub fn explore(&mut self, position: Position) -> Result<()> {
        while let index = self.index_at(position)
            && !self.is_explored(index)
        {
            self.lead(self.stretches[index].start)?;
        }
        Ok(())
    }

    pub fn explore_all(&mut self) -> Result<()> {
        while let frontier = self.frontier()
            && frontier < self.end
        {
            self.lead(frontier)?;
        }
        Ok(())
    }

    /// Explores the first part of the stretch that begins there.
    fn lead(&mut self, start: Position) -> Result<()> {
        self.focus = start.tick;
        self.make_room();
        let mut leader = match self.stretches[self.index_at(start)].checkpoint.is_some() {
            true => None,
            false => Some(self.replica_at(start, None)?),
        };
        let index = self.index_at(start);
        let (bound, stretch) = (self.extent(index).end.min(self.end), &mut self.stretches[index]);
        if let Some(made) = &mut leader {
            made.worker.ask(&Request::Summarise(true))?;
            made.take_footprint()?;
        }
        let mut leader =
            leader.or(stretch.checkpoint.take()).ok_or_else(crate::worker::out_of_turn)?;
        stretch.checkpoint = Some(leader.fork()?);
        let started = Instant::now();
        let reported = loop {
            leader.advance(bound, INTERVAL)?;
            let usage = leader.worker.usage();
            self.largest = self.largest.max(usage.resident);
            let is_due = self.checkpoint_interval.is_due(usage, started.elapsed());
            let reported = self.report(leader.position);
            if is_due || reported.is_err() || leader.has_reached(bound) {
                break reported;
            }
        };
        let (footprint, stretch) = (leader.take_footprint()?, &mut self.stretches[index]);
        let wider = stretch.footprint.replace(footprint.into());
        stretch.cost = Some(started.elapsed());
        if index + 1 == self.stretches.len() || !leader.has_reached(bound) {
            let rest = Stretch { footprint: wider, ..Stretch::new(leader.position, None) };
            self.stretches.insert(index + 1, rest);
            self.cache_state_if_due(index + 1, &mut leader)?;
        }
        if self.stretches[index + 1].source.is_some() || leader.has_reached(self.end) {
            self.cache_footprint_before(index + 1);
        }
        if let next @ Stretch { cost: None, .. } = &mut self.stretches[index + 1] {
            next.checkpoint = Some(leader);
        }
        reported
    }

    /// The stretches of the interval that the one before this is in, as far as that one.
    fn interval_before(&self, index: usize) -> &[Stretch] {
        let first = self.stretches[..index].iter().rposition(|it| it.source.is_some());
        &self.stretches[first.unwrap_or(0)..index]
    }

    /// For the stretch that the leader has just come to.
    fn cache_state_if_due(&mut self, index: usize, leader: &mut Replica) -> Result<()> {
        let (spacing, interval) = (&self.cache_spacing, self.interval_before(index));
        let time: Duration = interval.iter().filter_map(|it| it.cost).sum();
        let guess = (Duration::from_secs_f64(self.largest as f64 / BYTES_A_SECOND), 0);
        let (cost, size) = spacing.last.unwrap_or(guess);
        let is_due = time >= LEAST_BETWEEN_CACHED.max(cost * INTERVAL_PER_COST);
        let Some(cache) = self.starter.cache.as_ref().filter(|_| is_due && !spacing.has_failed)
        else {
            return Ok(());
        };
        // States as far apart as these must fit all along the image. None is needed just before another.
        let ticks = leader.position.tick - interval[0].start.tick;
        let count = (self.end.tick - self.start.tick) / ticks.max(1);
        let left = self.extent(index).end.tick - leader.position.tick;
        if count.saturating_mul(size) > cache.limit()
            || left < ticks / 2 && index + 1 < self.stretches.len()
        {
            return Ok(());
        }
        let started = Instant::now();
        match cache.store_state(&self.worker_pool.recording, &mut leader.worker)? {
            Some(size) => {
                self.cache_spacing.last = Some((started.elapsed(), size));
                self.stretches[index].source = Some(Source::Cache);
            }
            None => self.cache_spacing.has_failed = true,
        }
        Ok(())
    }

    /// For an interval that the leader has just come to the end of, in a run that is long enough to have two.
    fn cache_footprint_before(&self, index: usize) {
        let (interval, next) = (self.interval_before(index), &self.stretches[index]);
        let is_alone = interval.len() == index && next.source.is_none();
        let Some(cache) = self.starter.cache.as_ref().filter(|_| !is_alone) else { return };
        let footprints = interval.iter().map(|it| it.footprint.as_ref().map(Arc::as_ref));
        if let Some(footprints) = footprints.collect::<Option<Vec<_>>>() {
            cache.store_footprint(&(interval[0].start..next.start), &Footprint::union(&footprints));
        }
    }
}
