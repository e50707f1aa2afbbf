//! The back end's searches, started from the cursor's worker where that is the nearest.

use std::ops::{ControlFlow, Range};

use ttd_trace_format::Position;

use super::error::Result;
use super::replay::search::FoundHit;
use super::replay::timeline::just_after;
use super::{Direction, Session};
use crate::worker::search::{Hit, SearchTarget};

impl Session {
    /// The nearest hit on one side of `origin`. Going forward, what the instruction at `origin`
    /// touches counts, but not its probes.
    pub(super) fn nearest(
        &mut self,
        target: &SearchTarget,
        origin: Position,
        direction: Direction,
    ) -> Result<Option<FoundHit>> {
        match direction {
            Direction::Forward => self.first(target, origin..just_after(self.end()), Some(origin)),
            Direction::Backward => {
                Ok(self.last(target, self.start()..origin)?.map(|hit| (hit, None)))
            }
        }
    }

    pub(super) fn first(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
        passed: Option<Position>,
    ) -> Result<Option<FoundHit>> {
        self.replay.first(target, within, passed, Some(self.cursor.replica()))
    }

    pub(super) fn last(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
    ) -> Result<Option<Hit>> {
        self.replay.last(target, within, Some(self.cursor.replica()))
    }

    pub(super) fn each(
        &mut self,
        target: &SearchTarget,
        within: Range<Position>,
        visit: impl FnMut(Hit) -> ControlFlow<()>,
    ) -> Result<()> {
        self.replay.each(target, within, Some(self.cursor.replica()), visit)
    }
}
