//! Finds hits in either direction, replaying only the stretches whose footprints allow one.

use std::ops::{ControlFlow, Range};

use ttd_trace_format::Position;

use super::ImageReplay;
use super::replica::Replica;
use super::timeline::searching::HITS_IN_BATCH;
use super::timeline::{just_after, just_before};
use crate::session::Direction;
use crate::session::error::Result;
use crate::worker::Request;
use crate::worker::search::{Hit, KeptHit, SearchResult, SearchTarget, Undecided};

/// Over this many ticks, it pays to translate the code again without the leader's bookkeeping.
const LONG_WAY: u64 = 30_000_000;

/// A hit, and perhaps the worker that found it, which is at it or just past it.
pub(crate) type FoundHit = (Hit, Option<Replica>);

impl ImageReplay {
    /// A worker at the start of `way`. Here and below, `near` is one that may be forked for it.
    pub(crate) fn aimed(
        &mut self,
        target: &SearchTarget,
        way: Range<Position>,
        near: Option<&mut Replica>,
    ) -> Result<Replica> {
        let mut replica = self.timeline.replica_at(way.start, near)?;
        if way.end.tick - way.start.tick > LONG_WAY {
            replica.worker.ask(&Request::Summarise(false))?;
        }
        replica.worker.ask(&Request::Aim(target.clone()))?;
        Ok(replica)
    }

    pub(crate) fn first(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
        passed: Option<Position>,
        mut near: Option<&mut Replica>,
    ) -> Result<Option<FoundHit>> {
        let mut searcher: Option<Replica> = None;
        let mut from = within.start;
        while from < within.end {
            self.timeline.searched_to = Some(from);
            let (stretch, may_hold) =
                self.timeline.examine_for(from, Direction::Forward, target)?;
            let bound = stretch.end.min(within.end);
            // A worker goes on from one stretch into the next, but not across one that is skipped.
            let arrived = searcher.take();
            if may_hold {
                let mut replica = arrived
                    .map_or_else(|| self.aimed(target, from..bound, near.as_deref_mut()), Ok)?;
                while !replica.has_reached(bound) {
                    if let Some(hit) = self
                        .search_briefly(&mut replica, bound, passed, KeptHit::First(1))?
                        .into_iter()
                        .next()
                    {
                        return Ok(Some((hit, Some(replica))));
                    }
                    self.timeline.searched_to = Some(replica.position);
                }
                searcher = Some(replica);
            }
            if bound <= from {
                break;
            }
            from = bound;
        }
        Ok(None)
    }

    pub(crate) fn last(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
        mut near: Option<&mut Replica>,
    ) -> Result<Option<Hit>> {
        let mut bound = within.end;
        while within.start < bound {
            let (stretch, may_hold) =
                self.timeline.examine_for(just_before(bound), Direction::Backward, target)?;
            let mut from = stretch.start.max(within.start);
            if may_hold {
                // Most hits are close by, and a probe that is hit often slows a replay greatly.
                if bound == within.end {
                    from = from.max(self.timeline.approach(bound)?);
                }
                let mut replica = self.aimed(target, from..bound, near.as_deref_mut())?;
                let mut latest = None;
                while !replica.has_reached(bound) {
                    latest = self
                        .search_briefly(&mut replica, bound, None, KeptHit::Last)?
                        .pop()
                        .or(latest);
                }
                if latest.is_some() {
                    return Ok(latest);
                }
            }
            if bound <= from {
                break;
            }
            bound = from;
        }
        Ok(None)
    }

    /// The parts of `within` that may hold the search target, as far as is known without running
    /// anything.
    pub(crate) fn candidates(
        &self,
        target: &SearchTarget,
        within: Range<Position>,
    ) -> Vec<Range<Position>> {
        let mut parts: Vec<Range<Position>> = Vec::new();
        let mut from = within.start;
        while from < within.end {
            let (stretch, may_hold) = self.timeline.stretch_at(from, target);
            let bound = stretch.end.min(within.end).max(just_after(from));
            match parts.last_mut() {
                _ if !may_hold => {}
                Some(last) if last.end == from => last.end = bound,
                _ => parts.push(from..bound),
            }
            from = bound;
        }
        parts
    }

    /// Shows `visit` every hit in order. It leaves no checkpoints, so it takes one pass.
    pub(crate) fn each(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
        mut near: Option<&mut Replica>,
        mut visit: impl FnMut(Hit) -> ControlFlow<()>,
    ) -> Result<()> {
        for Range { start: mut from, end } in self.candidates(target, within) {
            // The first interval goes alone, since a hit that ends the search is most likely there.
            let mut bound = self.timeline.next_interval(from).map_or(end, |next| next.min(end));
            while from < end {
                let mut replica = self.aimed(target, from..bound, near.as_deref_mut())?;
                while !replica.has_reached(bound) {
                    let keep = KeptHit::First(HITS_IN_BATCH);
                    let hits = self.search_briefly(&mut replica, bound, None, keep)?;
                    if hits.into_iter().try_for_each(&mut visit).is_break() {
                        return Ok(());
                    }
                }
                drop(replica);
                let mut undecided = self.timeline.undecided;
                let reached = self.timeline.search_intervals(target, bound..end, &mut |batch| {
                    Undecided::add(&mut undecided, batch.undecided);
                    batch.hits.into_iter().try_for_each(&mut visit)
                });
                self.timeline.undecided = undecided;
                let Some(reached) = reached? else { return Ok(()) };
                (from, bound) = (reached, end);
            }
        }
        Ok(())
    }

    pub(crate) fn search_briefly(
        &mut self,
        replica: &mut Replica,
        bound: Position,
        passed: Option<Position>,
        keep: KeptHit,
    ) -> Result<Vec<Hit>> {
        let SearchResult { hits, undecided, position, .. } = replica.search(bound, passed, keep)?;
        Undecided::add(&mut self.timeline.undecided, undecided);
        self.timeline.report(position)?;
        Ok(hits)
    }
}
