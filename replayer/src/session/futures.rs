//! Steps that stay with one Rust future while it is suspended and polled again, in whichever thread.
//!
//! Its calls of the body cannot be known by their frames, as other calls are, but by the future's address.

use ttd_symbols::{CodePoint, Frame, FutureState, Program};
use ttd_trace_format::{Address, Position};

use super::error::Result;
use super::replay::timeline::just_after;
use super::{Direction, Session, Step};
use crate::worker::search::{Hit, HitCause, Probe, SearchTarget};

/// A future whose body is being run, with a probe for each place in that body.
struct FollowedFuture {
    address: Address,
    /// Its first poll begins. Later on, that is another future's in the same place.
    start: Vec<Probe>,
    /// Its last poll returns.
    end: Vec<Probe>,
    /// The statements of the present line, and those of the others.
    this_line: Vec<Probe>,
    other_lines: Vec<Probe>,
}

/// Each poll of an `async` body comes by `start`.
pub(super) fn start_of_body(program: &Program, inside: Address) -> Option<CodePoint> {
    let entry = program.frame_code_at(inside).pop()?.first()?.start;
    Some(in_real_function(program, program.after_prologue(entry)))
}

fn in_real_function(program: &Program, address: Address) -> CodePoint {
    CodePoint { inline_depth: program.frames_at(address).len() - 1, ..address.into() }
}

pub(super) fn future_probe(
    program: &Program,
    point: CodePoint,
    future: Address,
    state: FutureState,
) -> Option<Probe> {
    let condition = Some(program.compile_future_test(point, future, state)?);
    Some(Probe { condition, ..Probe::at(point.address) })
}

fn target(lists: &[&[Probe]]) -> SearchTarget {
    SearchTarget { probes: lists.concat(), ..SearchTarget::default() }
}

/// Whether a hit is of the list that its target began with.
fn is_of_first(hit: &Hit, first: &[Probe]) -> bool {
    matches!(hit.cause, HitCause::Probe(index) if index < first.len())
}

impl Session {
    fn future_in(&self, frame: &Frame) -> Result<Option<Address>> {
        Ok(self.cursor.program().polled_future(&self.view()?, frame).map(|it| it.address))
    }

    /// That of the selected frame.
    fn followed_future(&self) -> Result<Option<FollowedFuture>> {
        let (frame, program) = (self.frame()?, self.cursor.program());
        let (inside, line) = (frame.point.address, frame.location.as_ref().map(|at| at.line));
        let Some((address, start)) = self.future_in(&frame)?.zip(start_of_body(program, inside))
        else {
            return Ok(None);
        };
        let probe = |point, state| future_probe(program, point, address, state);
        let exits = program.exits(inside).into_iter();
        let mut future = FollowedFuture {
            address,
            start: probe(start, FutureState::Unstarted).into_iter().collect(),
            end: exits.filter_map(|exit| probe(exit.point, FutureState::Finished)).collect(),
            this_line: Vec::new(),
            other_lines: Vec::new(),
        };
        let line_at = |address| program.frames_at(address).pop()?.location.map(|at| at.line);
        // Every poll passes the body's first line, on the way to where it left off.
        let header = line_at(start.address);
        for statement in program.statements_of_function(inside) {
            let its_line = line_at(statement.address);
            let list =
                if its_line == line { &mut future.this_line } else { &mut future.other_lines };
            if its_line != header && statement.address >= start.address {
                list.extend(probe(in_real_function(program, statement.address), FutureState::Any));
            }
        }
        Ok(Some(future))
    }

    /// Makes a step by line or out, which `plain` makes in any other code.
    pub(super) fn step_with_future(
        &mut self,
        step: Step,
        direction: Direction,
        plain: impl Fn(&mut Self) -> Result<bool>,
    ) -> Result<bool> {
        let Some(future) = self.followed_future()? else { return plain(self) };
        let origin = (self.position(), self.thread, self.frame);
        let go_back = |session: &mut Self| {
            session.go_to(origin.0, None)?;
            (_, session.thread, session.frame) = origin;
            Result::Ok(())
        };
        if step == Step::Into {
            if plain(self)? && self.is_within(&future, direction, origin.0)? {
                return Ok(true);
            }
            go_back(self)?;
        }
        let lines: &[Probe] = if step == Step::Out { &[] } else { &future.other_lines };
        let (last, unrelated) = match direction {
            Direction::Forward => (&future.end[..], &future.start[..]),
            Direction::Backward => (&future.start[..], &[][..]),
        };
        let wanted = [lines, last].concat();
        match self.nearest(&target(&[&wanted, unrelated]), origin.0, direction)? {
            Some((hit, replica)) if is_of_first(&hit, &wanted) => {
                self.go_to(hit.position, replica)?;
                self.select_real_frame()?;
                match (is_of_first(&hit, lines), direction) {
                    (false, _) => plain(self),
                    (true, Direction::Forward) => Ok(true),
                    (true, Direction::Backward) => {
                        self.go_to_start_of_line_in_future().map(|()| true)
                    }
                }
            }
            // It is dropped while it waits, or the run ends.
            _ => go_back(self).and_then(|()| plain(self)),
        }
    }

    /// Whether the cursor is in the same poll of a future as at `origin`, and past the body's first line.
    fn is_within(
        &mut self,
        future: &FollowedFuture,
        direction: Direction,
        origin: Position,
    ) -> Result<bool> {
        let view = self.view()?;
        let Some(body) = view
            .frames()
            .find(|frame| self.future_in(frame).is_ok_and(|it| it == Some(future.address)))
        else {
            return Ok(false);
        };
        let program = self.cursor.program();
        let header = start_of_body(program, body.point.address)
            .and_then(|it| program.location_at(it.address));
        if body.location.as_ref().map(|at| at.line) == header.map(|at| at.line) {
            return Ok(false);
        }
        let exits = program.exits(body.point.address).into_iter();
        let exits =
            Vec::from_iter(exits.filter_map(|it| {
                future_probe(program, it.point, future.address, FutureState::Any)
            }));
        let here = self.position();
        let between = if direction == Direction::Forward { origin..here } else { here..origin };
        Ok(self.first(&target(&[&exits]), between, None)?.is_none())
    }

    /// A line with an `await` has statements in several polls.
    fn go_to_start_of_line_in_future(&mut self) -> Result<()> {
        let (Some(future), here) = (self.followed_future()?, self.position()) else {
            return Ok(());
        };
        let before =
            self.last(&target(&[&future.other_lines, &future.start]), self.start()..here)?;
        let within = before.map_or(self.start(), |hit| hit.position)..just_after(here);
        if let Some((hit, replica)) = self.first(&target(&[&future.this_line]), within, None)? {
            self.go_to(hit.position, replica)?;
        }
        self.select_real_frame()
    }

    pub(super) fn select_real_frame(&mut self) -> Result<()> {
        let real = self.view()?.frames().position(|frame| !frame.inlined);
        self.frame = real.unwrap_or(0);
        Ok(())
    }
}
