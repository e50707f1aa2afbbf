//! What ends a continue or interrupts a step, and the continuing itself.

use std::ops::Range;

use ttd_trace_format::{Address, Position, ThreadId};

use super::error::Result;
use super::replay::timeline::just_after;
use super::{Direction, Session};
use crate::worker::search::{Hit, HitCause, Probe, SearchTarget, Undecided, Watchpoint};

/// From [`Session::breakpoint`], or at a bare address.
#[derive(Clone, Debug, Default)]
pub struct Breakpoint {
    pub(super) probes: Vec<Probe>,
    /// For each probe, how many inlined calls at its address lie inside the function that is meant.
    pub(super) inline_depths: Vec<usize>,
}

impl Breakpoint {
    /// Whatever code is at that address.
    pub fn at(address: Address) -> Self {
        Self { probes: vec![Probe::at(address)], inline_depths: vec![0] }
    }

    pub fn only_in(mut self, thread: ThreadId) -> Self {
        self.probes.iter_mut().for_each(|probe| probe.thread = Some(thread));
        self
    }

    pub fn only_if(mut self, condition: Option<ttd_symbols::Bytecode>) -> Self {
        self.probes.iter_mut().for_each(|probe| probe.condition.clone_from(&condition));
        self
    }

    /// Each address, with the condition there.
    pub fn tests(&self) -> impl Iterator<Item = (Address, Option<&ttd_symbols::Bytecode>)> {
        self.probes.iter().map(|probe| (probe.address, probe.condition.as_ref()))
    }

    pub fn addresses(&self) -> impl Iterator<Item = Address> + '_ {
        self.probes.iter().map(|probe| probe.address)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stops {
    pub breakpoints: Vec<Breakpoint>,
    pub watchpoints: Vec<Watchpoint>,
    /// Positions that are known already, such as a monitor's matches. In order.
    pub marks: Vec<Position>,
}

/// Why the cursor is where it is. The numbers are indexes into the [`Stops`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StopReason {
    Stepped,
    Breakpoint(usize),
    /// Going forward the access has just happened, and going backward it is just about to.
    Watchpoint {
        index: usize,
        address: Address,
    },
    Mark(usize),
    Start,
    End,
}

/// How a step or a continue ended.
#[derive(Clone, Copy, Debug)]
pub struct Stopped {
    pub reason: StopReason,
    /// The hits on the way whose conditions had no value, and which therefore did not stop it.
    pub undecided: Option<Undecided>,
}

impl Stops {
    fn target(&self) -> SearchTarget {
        let probes = self.breakpoints.iter().flat_map(|one| one.probes.iter().cloned()).collect();
        SearchTarget { probes, watchpoints: self.watchpoints.clone(), ..SearchTarget::default() }
    }

    /// The reason for a hit, and the frame that it is about.
    fn explain(&self, hit: &Hit) -> (StopReason, usize) {
        let mut owners = self.breakpoints.iter().enumerate().flat_map(|(index, breakpoint)| {
            breakpoint
                .inline_depths
                .iter()
                .map(move |&depth| (StopReason::Breakpoint(index), depth))
        });
        let known = match hit.cause {
            HitCause::Probe(index) => owners.nth(index),
            HitCause::Watchpoint { index, address, .. } => (index < self.watchpoints.len())
                .then_some((StopReason::Watchpoint { index, address }, 0)),
            HitCause::Instruction => None,
        };
        known.unwrap_or((StopReason::Stepped, 0))
    }
}

impl Session {
    /// Runs to the nearest stop, or else to the start or the end.
    pub fn resume(&mut self, direction: Direction, stops: &Stops) -> Result<Stopped> {
        self.attempt_to_stop(|session| {
            let origin = session.position();
            let (limit, reason) = session.limit(direction);
            match session.stop_between(origin, limit, direction, stops)? {
                Some(reason) => Ok(reason),
                None => session.go_to(limit, None).map(|()| reason),
            }
        })
    }

    pub(super) fn attempt_to_stop(
        &mut self,
        work: impl FnMut(&mut Self) -> Result<StopReason>,
    ) -> Result<Stopped> {
        (self.replay.timeline.undecided, self.replay.timeline.searched_to) = (None, None);
        let reason = self.attempt(work)?;
        Ok(Stopped { reason, undecided: self.replay.timeline.undecided.take() })
    }

    pub(super) fn limit(&self, direction: Direction) -> (Position, StopReason) {
        match direction {
            Direction::Forward => (self.end(), StopReason::End),
            Direction::Backward => (self.start(), StopReason::Start),
        }
    }

    /// Goes to the first stop on the way from `origin` to `limit`, if there is one.
    pub(super) fn stop_between(
        &mut self,
        origin: Position,
        limit: Position,
        direction: Direction,
        stops: &Stops,
    ) -> Result<Option<StopReason>> {
        let is_forward = direction == Direction::Forward;
        let way = if is_forward { just_after(origin)..just_after(limit) } else { limit..origin };
        let mut marks = stops.marks.iter().copied().enumerate().filter(|(_, at)| way.contains(at));
        let mark = if is_forward { marks.next() } else { marks.next_back() };
        let limit = mark.map_or(limit, |(_, at)| at);
        let target = stops.target();
        let found = match direction {
            _ if target.probes.is_empty() && target.watchpoints.is_empty() => None,
            Direction::Forward => {
                // A step has taken the cursor past the origin, and more steps are likely to follow.
                if self.position() > origin {
                    self.replay.timeline.explore(origin)?;
                    self.replay.timeline.approach(origin)?;
                }
                self.first(&target, origin..just_after(limit), Some(origin))?
            }
            Direction::Backward => {
                let start = if mark.is_some() { just_after(limit) } else { limit };
                self.last(&target, Range { start, end: origin })?.map(|hit| (hit, None))
            }
        };
        let found = found.map(|(hit, replica)| match hit.cause {
            HitCause::Watchpoint { after, .. } if is_forward => (after, hit, replica),
            _ => (hit.position, hit, replica),
        });
        // At its own position a mark comes before a breakpoint, but after an access that led there.
        let is_in_time = |at: Position, hit: &Hit| {
            !is_forward || at < limit || at == limit && (mark.is_none() || hit.position < limit)
        };
        if let Some((position, hit, replica)) = found.filter(|(at, hit, _)| is_in_time(*at, hit)) {
            let (reason, frame) = stops.explain(&hit);
            self.go_to(position, replica)?;
            if self.select_thread(hit.thread).is_ok() {
                self.frame = frame;
            }
            return Ok(Some(reason));
        }
        let Some((index, position)) = mark else { return Ok(None) };
        self.go_to(position, None).map(|()| Some(StopReason::Mark(index)))
    }
}
