//! WHEN: a moment of a run, as a user names it.

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::str::FromStr;

use ttd_symbols::SourceLocation;
use ttd_trace_format::{ImageId, Position, ThreadId};

use super::error::{Missing, Result};
use super::place::PlacedPoint;
use super::replay::timeline::just_after;
use super::{Breakpoint, Failure, Session, Where};
use crate::worker::search::{Hit, HitCause, SearchTarget};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum When {
    Start,
    End,
    Failure,
    Hit(Where, NonZeroU64),
    LastHit(Where),
    At(Position),
}

impl FromStr for When {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        // Rust names a closure `{closure#0}`.
        let hit = text.trim().rsplit_once('#').filter(|(_, count)| !count.contains('}'));
        match (text.trim(), hit) {
            ("start", _) => Ok(Self::Start),
            ("end", _) => Ok(Self::End),
            ("failure", _) => Ok(Self::Failure),
            (text, _) if text.starts_with('@') => text.parse().map(Self::At),
            (_, Some((place, "last"))) => place.parse().map(Self::LastHit),
            (text, Some((place, count))) => match count.parse() {
                Ok(count) => Ok(Self::Hit(place.parse()?, count)),
                Err(_) => Err(format!("in `{text}`, # takes a count from 1, or `last`")),
            },
            (text, None) if text.parse::<Where>().is_ok() => Err(format!(
                "say which time: `{text}#1` or `{text}#last`. Other moments are start, end and failure"
            )),
            (text, None) => Err(format!(
                "`{text}` is not a moment; give start, end, failure, WHERE#N, WHERE#last or a position"
            )),
        }
    }
}

impl When {
    /// A position says by itself which process it is in.
    pub fn image(&self) -> Option<ImageId> {
        match self {
            Self::At(position) => Some(position.image),
            _ => None,
        }
    }
}

/// What there is to say about a moment, beyond the state there.
#[derive(Clone, Debug, Default)]
pub struct Arrival {
    /// At `failure`, and at the end of a process that did not exit by itself.
    pub failure: Option<Failure>,
    /// The line that was asked for, or that panicked, where optimised code shares its address
    /// with another.
    pub line: Option<SourceLocation>,
}

impl From<Failure> for Arrival {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(failure), line: None }
    }
}

impl Session {
    /// Goes to a moment, and selects the frame that it is about: that of a hit's place, or else the
    /// innermost of the program's own code. With `thread`, only its hits count, and it is selected.
    pub fn visit(&mut self, when: &When, thread: Option<ThreadId>) -> Result<Arrival> {
        self.attempt(|session| {
            let mut arrival = Arrival::default();
            match when {
                When::Hit(place, count) => return session.go_to_hit(place, Some(*count), thread),
                When::LastHit(place) => return session.go_to_hit(place, None, thread),
                When::Failure => {
                    arrival = session.go_to_failure()?;
                    if thread.is_none_or(|thread| thread == session.thread) {
                        return Ok(arrival);
                    }
                    arrival.line = None;
                }
                When::Start => session.go_to(session.start(), None)?,
                When::End => session.go_to(session.end(), None)?,
                When::At(position) => session.go_to(*position, None)?,
            }
            if session.position() == session.end() && arrival.failure.is_none() {
                arrival.failure = session.abrupt_end();
            }
            thread.map_or(Ok(()), |thread| session.select_thread(thread))?;
            session.select_own_frame()?;
            Ok(arrival)
        })
    }

    fn go_to_hit(
        &mut self,
        place: &Where,
        number: Option<NonZeroU64>,
        thread: Option<ThreadId>,
    ) -> Result<Arrival> {
        let image_index = self.replay.image_index.clone();
        let sites = image_index.sites_of(place)?;
        let Breakpoint { probes, inline_depths } = Breakpoint::on(&sites, None)?;
        let target = SearchTarget { probes, thread, ..SearchTarget::default() };
        let whole = self.start()..just_after(self.end());
        let (mut count, mut found): (u64, Option<Hit>) = (0, None);
        match number {
            None => found = self.last(&target, whole)?,
            Some(number) => self.each(&target, whole, |hit| {
                count += 1;
                found = (count == number.get()).then_some(hit);
                if found.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            })?,
        }
        let hit = found.ok_or_else(|| Missing::Hit {
            place: place.clone(),
            verb: "ran",
            count,
            thread,
        })?;
        self.go_to(hit.position, None)?;
        if let HitCause::Probe(index) = hit.cause {
            self.frame = inline_depths.get(index).copied().unwrap_or(0);
        }
        let is_here = |site: &&PlacedPoint<'_>| site.point.address == hit.position.pc;
        let site = sites.iter().find(is_here).filter(|_| matches!(place, Where::Line { .. }));
        Ok(Arrival { failure: None, line: site.and_then(|site| site.source().location) })
    }
}
