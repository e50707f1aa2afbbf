//! The moment at which a call returns, which is when `$return` has a value.
//!
//! That is at a `ret` of the function's own. After a tail call it is when the caller goes on.

use std::ops::ControlFlow;

use ttd_symbols::{ExitKind, FunctionExit};
use ttd_trace_format::{Address, ThreadId};

use super::error::{Missing, Result, SessionError};
use super::image_index::ImageIndex;
use super::lines::CALL_LENGTHS;
use super::place::PlacedPoint;
use super::{Arrival, Direction, HitQuery, Session, When, Where};
use crate::worker::search::{CallTest, Probe, SearchTarget};

/// Whether an expression names `$return`, outside any text in quotes.
pub fn needs_result(expression: &str) -> bool {
    let (mut quote, mut letters) = (None, expression.char_indices());
    while let Some((at, letter)) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => _ = letters.next(),
            (Some(open), _) if open == letter => quote = None,
            (None, '"' | '\'') => quote = Some(letter),
            (None, _) if expression[at..].starts_with("$return") => return true,
            _ => {}
        }
    }
    false
}

/// Where a thread shows, with its stack pointer at a call's CFA, that the call is over: at the
/// return address, or else where the caller makes that call anew, since this one was abandoned.
pub(super) fn ends_of_call(return_address: Address) -> impl Iterator<Item = Address> {
    [0].into_iter()
        .chain(CALL_LENGTHS)
        .map(move |length| Address(return_address.0.wrapping_sub(length)))
}

impl ImageIndex {
    /// The exits of a function. An inlined copy has none, so it counts at its start.
    pub(super) fn exits_of(&self, name: &str) -> Result<Vec<(PlacedPoint<'_>, ExitKind)>> {
        let starts = self.sites_of(&Where::Function(name.into()))?;
        let exits = starts.into_iter().flat_map(|start| match start.source().inlined {
            true => vec![(start, ExitKind::Return)],
            false => {
                let exits = start.program.exits(start.point.address).into_iter();
                exits.map(|FunctionExit { point, kind }| (start.moved_to(point), kind)).collect()
            }
        });
        Ok(exits.collect())
    }
}

impl Session {
    /// As [`Self::visit`] and then [`Self::select_frame`]. If an expression needs `$return`, a
    /// function is hit as it returns, and any other moment leads on to the return of its frame.
    pub fn visit_for(
        &mut self,
        expressions: &[String],
        when: &When,
        thread: Option<ThreadId>,
        frame: Option<usize>,
    ) -> Result<Arrival> {
        let wants_result = expressions.iter().any(|text| needs_result(text));
        let mut arrival = match when {
            When::Hit(place @ Where::Function(_), number) if wants_result => {
                self.go_to_nth_return(place, Some(number.get()), thread)?
            }
            When::LastHit(place @ Where::Function(_)) if wants_result => {
                self.go_to_nth_return(place, None, thread)?
            }
            _ => self.visit(when, thread)?,
        };
        if let Some(frame) = frame.filter(|&frame| frame != self.frame) {
            self.select_frame(frame)?;
            arrival.line = None;
        }
        if wants_result && self.returned_from.is_none() && self.attempt(Self::go_to_return)? {
            arrival = Arrival::default();
        }
        Ok(arrival)
    }

    fn go_to_nth_return(
        &mut self,
        place: &Where,
        number: Option<u64>,
        thread: Option<ThreadId>,
    ) -> Result<Arrival> {
        let query = HitQuery { thread, ..HitQuery::new(place) };
        let (mut count, mut latest) = (0, None);
        self.replay.log_hits(&query, true, |hit| {
            (count, latest) = (count + 1, Some((hit.position, hit.point)));
            if Some(count) == number { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        let found = latest.filter(|_| number.is_none_or(|number| number == count));
        let (position, point) = found.ok_or_else(|| Missing::Hit {
            place: place.clone(),
            verb: "returned",
            count,
            thread,
        })?;
        self.seek(position)?;
        match point.returned_from {
            Some(exit) => self.returned_from = Some(exit),
            None => self.frame = point.inline_depth,
        }
        Ok(Arrival::default())
    }

    /// For the selected frame. False if the cursor is there already, or the call was inlined.
    fn go_to_return(&mut self) -> Result<bool> {
        let frame = self.frame()?;
        let returns = self.cursor.program().return_instructions(frame.point.address);
        let is_innermost = self.view()?.registers().pc.0 == frame.point.address.0;
        if frame.inlined || is_innermost && returns.contains(&frame.pc) {
            return Ok(false);
        }
        let name = frame.function.as_deref().unwrap_or("the function");
        let position = self.position();
        let never = || SessionError::from(Missing::Return { function: name.into(), position });
        let (cfa, return_address) = frame.cfa.zip(frame.return_address).ok_or_else(never)?;
        let probe = |address, stack_pointer: u64| {
            let within = stack_pointer..=stack_pointer;
            let call = CallTest { frame_address: None, within, except: Vec::new() };
            Probe { call: Some(call), ..Probe::at(address) }
        };
        let inside = returns.iter().map(|&it| probe(it, cfa.0.wrapping_sub(8)));
        let outside = ends_of_call(return_address).map(|it| probe(it, cfa.0));
        let probes = inside.chain(outside).collect();
        let target = SearchTarget { probes, thread: Some(self.thread), ..SearchTarget::default() };
        let found = self.nearest(&target, position, Direction::Forward)?;
        let (hit, replica) = found.ok_or_else(never)?;
        self.go_to(hit.position, replica)?;
        let real = self.view()?.frames().enumerate().find(|(_, frame)| !frame.inlined);
        let (index, now) = real.ok_or_else(never)?;
        if (now.cfa, now.return_address) == (frame.cfa, frame.return_address) {
            self.frame = index;
        } else if hit.position.pc == return_address {
            self.returned_from = Some(frame.point.address);
        } else {
            return Err(never());
        }
        Ok(true)
    }
}
