//! gdb's calls of the program's functions, which run in a [`Diversion`].
//!
//! gdb saves the signal's information, writes registers and the stack, resumes, and then restores
//! the registers. So writes are allowed only after it has asked for that information. It reads a
//! result's memory after it has restored the registers, so the copy lasts until the next move, or
//! until the script says that the command is over.

use std::sync::atomic::Ordering;

use ttd_engine::reg;
use ttd_replayer::machine::WhatIfEnding;
use ttd_replayer::session::{CallFailure, Direction, Diversion, Snapshot, ThreadState};
use ttd_trace_format::{Address, Span, ThreadId};

use super::commands::PENDING_JUMP;
use super::packet::{from_hex, numbers};
use super::{Answer, GdbSession, Refusal, registers, signals};

/// No program can have memory here. Reading this word drops the copy. It is -1 if there was none.
pub const END_OF_COMMAND: u64 = PENDING_JUMP + 8;

#[derive(Default)]
pub struct CallState {
    pub is_expected: bool,
    copy: Option<Diversion>,
    /// The calling thread, from when gdb changes its registers until it has restored them.
    caller: Option<ThreadState>,
    has_failed: bool,
    /// Another thread that gdb believes to have stepped past its breakpoint.
    stepped: Option<ThreadId>,
}

impl GdbSession<'_> {
    pub(super) fn visible_memory(&self) -> &Snapshot {
        self.calls.copy.as_ref().map_or(self.server.session.snapshot(), |copy| &copy.snapshot)
    }

    pub(super) fn visible_thread(&self) -> Result<ThreadState, Refusal> {
        if let Some(caller) = self.calls.caller.as_ref().filter(|it| it.id == self.inspected) {
            return Ok(caller.clone());
        }
        let mut state = self.server.session.snapshot().thread(self.inspected)?.state.clone();
        state.registers.pc = state.registers.pc + u64::from(self.calls.stepped == Some(state.id));
        Ok(state)
    }

    /// Whether there was a copy. A call that is under way keeps its own.
    pub(super) fn end_command(&mut self) -> bool {
        self.calls.caller.is_none() && std::mem::take(&mut self.calls).copy.is_some()
    }

    pub(super) fn write_registers(&mut self, text: &str) -> Answer {
        let is_other = |caller: &ThreadState| caller.id != self.inspected;
        if !self.calls.is_expected || self.calls.caller.as_ref().is_some_and(is_other) {
            return Err(Refusal::ReadOnly);
        }
        let recorded = self.server.session.snapshot().thread(self.inspected)?.state;
        let written = registers::decode(recorded, &from_hex(text)?).ok_or(Refusal::Malformed)?;
        let (old, new) = (&recorded.registers, &written.registers);
        // Each packet has all the registers, so nothing is lost if only others differ for now.
        let is_restored = (old.general, old.pc) == (new.general, new.pc);
        self.calls.caller = (!is_restored).then_some(written);
        if is_restored && std::mem::take(&mut self.calls.has_failed) {
            self.calls.copy = None;
        }
        Ok(b"OK".into())
    }

    /// `ADDRESS,LENGTH:BYTES`.
    pub(super) fn write_memory(&mut self, request: &str) -> Answer {
        if !self.calls.is_expected {
            return Err(Refusal::ReadOnly);
        }
        let (place, text) = request.split_once(':').ok_or(Refusal::Malformed)?;
        let ([address, _], bytes) = (numbers(place)?, from_hex(text)?);
        let written =
            self.copy_for(self.inspected).and_then(|copy| copy.write(Address(address), &bytes));
        written.map(|()| b"OK".into()).map_err(|_| Refusal::Unavailable)
    }

    fn copy_for(&mut self, thread: ThreadId) -> Result<&mut Diversion, CallFailure> {
        let copy = match self.calls.copy.take().filter(|copy| copy.thread == thread) {
            Some(copy) => copy,
            None => self.server.session.snapshot().thread(thread)?.divert()?,
        };
        Ok(self.calls.copy.insert(copy))
    }

    /// The stop, if the request to resume belongs to a call. If not, the copy is dropped.
    pub(super) fn resume_call(
        &mut self,
        direction: Direction,
        alone: Option<ThreadId>,
    ) -> Option<Vec<u8>> {
        let Some(mut caller) = self.calls.caller.clone() else {
            self.calls = CallState::default();
            return None;
        };
        if direction == Direction::Backward || self.calls.has_failed {
            self.calls = CallState::default();
            self.connection.say("ttd: the call is abandoned, and this is the recorded run again");
            return Some(self.stop_of(alone.unwrap_or(caller.id), signals::NONE, ""));
        }
        // gdb first takes any other thread off its breakpoint, which must not move the replay.
        self.calls.stepped = alone.filter(|thread| *thread != caller.id);
        if let Some(other) = self.calls.stepped {
            return Some(self.stop_of(other, signals::TRAP, ""));
        }
        let interrupted = self.connection.interrupted.clone();
        let (mut output, thread) = (Vec::new(), caller.id);
        let outcome = self.copy_for(thread).and_then(|copy| {
            let top =
                copy.snapshot.read(Span::new(Address(caller.registers.general[reg::RSP]), 8))?;
            let return_address = Address(u64::from_le_bytes(top.try_into().unwrap_or_default()));
            let is_interrupted = || interrupted.swap(false, Ordering::Relaxed);
            let outcome = copy.run_prepared(&mut caller.registers, return_address, &is_interrupted);
            output = copy.take_output();
            outcome
        });
        self.connection.say(&String::from_utf8_lossy(&output));
        (self.calls.caller, self.calls.has_failed) = (Some(caller), outcome.is_err());
        let Err(failure) = outcome else {
            return Some(self.stop_of(thread, signals::TRAP, "swbreak:;"));
        };
        self.connection.say(&format!("ttd: the call {failure}"));
        // After any signal gdb abandons the call. If told of an exit, it would end the session.
        let signal = match failure {
            CallFailure::Ended(WhatIfEnding::Signalled(number)) => signals::in_gdb(number),
            CallFailure::Interrupted => signals::INTERRUPT,
            _ => signals::in_gdb(libc::SIGSTOP as u8),
        };
        Some(self.stop_of(thread, signal, ""))
    }
}
