//! One thread's calls, kept without knowing its stack pointer.
//!
//! A return pops down to the call that it returns to. A jump into the middle of a calling function
//! pops down to that function's innermost activation; if it was meant for an outer one, the next
//! return mends the difference. A return to nowhere known, as when coroutines switch, pops nothing.

use std::ops::Range;

use ttd_trace_format::{Address, Event, Tick};

use super::graph::FlowNodeId;

/// Deeper than any 8 MiB stack can go. Past it the outer half is forgotten, since only a program
/// that switches stacks gets there, by calls that seem never to return.
const DEEPEST: usize = 1 << 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    Call,
    /// The code that a signal interrupted. It lasts until `sigreturn`.
    Interrupted,
    /// The kernel's call of a signal handler. Its `pc` is the interrupted one too.
    Handler,
}

#[derive(Clone, Copy, Debug)]
pub struct FlowFrame {
    pub kind: FrameKind,
    /// The call instruction itself, not the return address.
    pub pc: Address,
    /// The tick within which the call was made.
    pub tick: Tick,
    pub(super) callee: FlowNodeId,
    pub(super) resume: FlowNodeId,
}

#[derive(Clone, Default)]
pub struct CallStack {
    frames: Vec<FlowFrame>,
    /// Frames looked at by searches that found nothing.
    wasted: u64,
}

impl CallStack {
    #[inline]
    pub fn frames(&self) -> &[FlowFrame] {
        &self.frames
    }

    #[inline]
    pub fn call(&mut self, pc: Address, tick: Tick, callee: FlowNodeId, resume: FlowNodeId) {
        self.push(FlowFrame { kind: FrameKind::Call, pc, tick, callee, resume });
    }

    #[inline]
    fn push(&mut self, frame: FlowFrame) {
        if self.frames.len() == DEEPEST {
            self.frames.drain(..DEEPEST / 2);
        }
        self.frames.push(frame);
    }

    /// Whether so many more calls can be made before any is forgotten.
    #[inline]
    pub fn has_room_for(&self, calls: usize) -> bool {
        self.frames.len() + calls < DEEPEST
    }

    /// Ends the innermost calls, and makes others, whose ticks count from `start`.
    #[inline]
    pub fn replace_innermost(&mut self, ended: usize, made: &[FlowFrame], start: Tick) {
        self.frames.truncate(self.frames.len() - ended);
        self.frames.extend(made.iter().map(|it| FlowFrame { tick: start + it.tick.0, ..*it }));
    }

    /// Whether any call was waiting for a return to there.
    #[inline]
    pub fn return_to(&mut self, target: FlowNodeId, now: Tick) -> bool {
        self.frames.pop_if(|frame| frame.resume == target).is_some()
            || self.pop_through(now, |frame| frame.resume == target)
    }

    /// Whether any call was made from that code.
    pub fn unwind_into(&mut self, function: Range<Address>, now: Tick) -> bool {
        self.pop_through(now, |frame| {
            frame.kind != FrameKind::Handler && function.contains(&frame.pc)
        })
    }

    pub fn enter_handler(&mut self, event: &Event, callee: FlowNodeId, restorer: FlowNodeId) {
        let (pc, tick) = (event.pc, event.tick);
        self.push(FlowFrame {
            kind: FrameKind::Interrupted,
            pc,
            tick,
            callee,
            resume: FlowNodeId::NONE,
        });
        self.push(FlowFrame { kind: FrameKind::Handler, pc, tick, callee, resume: restorer });
    }

    pub fn leave_handler(&mut self, now: Tick) {
        self.pop_through(now, |frame| frame.kind == FrameKind::Interrupted);
    }

    /// Searches that fail are rationed by the clock, so that decoding stays linear in the run.
    #[inline(never)]
    fn pop_through(&mut self, now: Tick, is_wanted: impl Fn(&FlowFrame) -> bool) -> bool {
        const ALWAYS_SEARCHED: u64 = 64;
        let allowance = now.0.saturating_mul(4).saturating_sub(self.wasted).max(ALWAYS_SEARCHED);
        let first = self.frames.len().saturating_sub(allowance as usize);
        let found = self.frames[first..].iter().rposition(is_wanted);
        match found {
            Some(index) => self.frames.truncate(first + index),
            None => self.wasted += (self.frames.len() - first) as u64,
        }
        found.is_some()
    }
}
