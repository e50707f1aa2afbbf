//! Steps of one thread, in either direction. The other threads do whatever they did meanwhile.
//!
//! A step first finds its own end, and then looks for breakpoints on the way there.

use iced_x86::{Decoder, DecoderOptions};
use ttd_engine::{InstructionFlow, flow_of};
use ttd_trace_format::{Position, Span, ThreadId, Tick};

use super::error::Result;
use super::replay::timeline::{just_after, opening};
use super::{Direction, Session, StopReason, Stopped, Stops};
use crate::worker::Request;
use crate::worker::search::{KeptHit, SearchTarget};

/// A step back learns the instructions of this many ticks.
const REMEMBERED_TICKS: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Instruction,
    /// One instruction, or one whole call.
    InstructionOver,
    /// To another line of the program's own code, in any function.
    Into,
    /// To another line of the selected frame, or of a caller.
    Over,
    /// Out of the selected frame: to just after its call, or backward to the call itself.
    Out,
}

/// Every instruction that a thread executed from the first of them up to `bound`.
#[derive(Default)]
pub(super) struct ExecutedPositions {
    thread: ThreadId,
    positions: Vec<Position>,
    bound: Position,
}

fn each_instruction(thread: ThreadId) -> SearchTarget {
    SearchTarget { thread: Some(thread), each_instruction: true, ..SearchTarget::default() }
}

impl Session {
    /// Steps the selected thread. If it does nothing more in that direction, goes to the end or
    /// the start.
    pub fn step(&mut self, step: Step, direction: Direction, stops: &Stops) -> Result<Stopped> {
        self.attempt_to_stop(|session| {
            let origin = session.position();
            let has_stepped = match step {
                Step::Instruction => session.step_instruction(direction)?,
                Step::InstructionOver => session.step_over_call(direction)?,
                Step::Into | Step::Over => session.step_with_future(step, direction, |it| {
                    it.step_line(step == Step::Into, direction)
                })?,
                Step::Out => {
                    session.step_with_future(step, direction, |it| it.step_out(direction))?
                }
            };
            let (limit, reason) = match has_stepped {
                true => (session.position(), StopReason::Stepped),
                false => session.limit(direction),
            };
            let stop = session.stop_between(origin, limit, direction, stops)?;
            if stop.is_none() && !has_stepped {
                session.go_to(limit, None)?;
            }
            Ok(stop.unwrap_or(reason))
        })
    }

    fn step_instruction(&mut self, direction: Direction) -> Result<bool> {
        let destination = match direction {
            Direction::Forward => self.next_instruction()?,
            Direction::Backward => self.previous_instruction()?,
        };
        destination.map_or(Ok(false), |destination| self.go_to(destination, None).map(|()| true))
    }

    /// May move the cursor.
    fn next_instruction(&mut self) -> Result<Option<Position>> {
        let (origin, thread) = (self.position(), self.thread);
        let pc = self.view()?.registers().pc;
        let target = each_instruction(thread);
        // Nearly always the cursor's own worker can simply take the step.
        let bound = opening(origin.tick + 2, origin).min(self.end());
        if origin < bound && self.cursor.running() == thread {
            let replica = self.cursor.replica();
            replica.worker.ask(&Request::Aim(target.clone()))?;
            let hits = replica.search(bound, None, KeptHit::First(2))?.hits;
            self.cursor.refresh()?;
            if let [first, second] = &hits[..]
                && first.position == origin
            {
                return Ok(Some(second.position));
            }
        }
        // A thread that was not running, or was about to be interrupted, has yet to execute `pc`.
        let whole = origin..just_after(self.end());
        let Some((first, _)) = self.first(&target, whole, None)? else { return Ok(None) };
        if first.position.pc != pc {
            return Ok(Some(first.position));
        }
        Ok(self.nearest(&target, first.position, Direction::Forward)?.map(|(hit, _)| hit.position))
    }

    fn previous_instruction(&mut self) -> Result<Option<Position>> {
        let (origin, thread) = (self.position(), self.thread);
        if let Some(known) = self.executed.before(thread, origin) {
            return Ok(Some(known));
        }
        let target = each_instruction(thread);
        let Some(mut bound) = self.replay.image_index.end_of_turn(thread, origin) else {
            return Ok(None);
        };
        loop {
            let tick = Tick(bound.tick.0.saturating_sub(REMEMBERED_TICKS));
            let from = opening(tick, bound).max(self.start());
            self.replay.timeline.explore(from)?;
            self.replay.timeline.approach(from)?;
            let mut positions = Vec::new();
            self.each(&target, from..bound, |hit| {
                positions.push(hit.position);
                std::ops::ControlFlow::Continue(())
            })?;
            if let Some(&last) = positions.last() {
                self.executed = ExecutedPositions { thread, positions, bound: origin };
                return Ok(Some(last));
            }
            match self.replay.image_index.end_of_turn(thread, from) {
                Some(earlier) if from > self.start() => bound = earlier,
                _ => return Ok(None),
            }
        }
    }

    fn step_over_call(&mut self, direction: Direction) -> Result<bool> {
        let was_call =
            matches!(self.flow()?, InstructionFlow::Call(_) | InstructionFlow::IndirectCall);
        if !self.step_instruction(direction)? {
            return Ok(false);
        }
        let is_in_callee = match direction {
            Direction::Forward => was_call,
            Direction::Backward => self.flow()? == InstructionFlow::Return,
        };
        if !is_in_callee {
            return Ok(true);
        }
        self.select_real_frame()?;
        self.step_out(direction)
    }

    /// Of the selected thread's next instruction.
    fn flow(&self) -> Result<InstructionFlow> {
        const LONGEST_INSTRUCTION: u64 = 15;
        let pc = self.view()?.registers().pc;
        let code = self.cursor.read(Span::new(pc, LONGEST_INSTRUCTION))?;
        Ok(flow_of(&Decoder::with_ip(64, &code, pc.0, DecoderOptions::NONE).decode()))
    }
}

impl ExecutedPositions {
    fn before(&self, thread: ThreadId, position: Position) -> Option<Position> {
        let earlier = self.positions.partition_point(|&known| known < position).checked_sub(1)?;
        (thread == self.thread && position <= self.bound).then(|| self.positions[earlier])
    }
}
