//! The end of a *sharer*: another process that is a task of this image, as a `vfork` child is.
//!
//! One that exits logs its own end. One that executes a program, or that SIGKILL ends, cannot, and
//! its parent lives on. The kernel then clears [`Seat::occupied`], and the next task to look logs it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Duration;

use ttd_engine::host;
use ttd_trace_format::{Address, Ending, ThreadId};

use super::Seat;
use super::baton::{self, turn};
use crate::calls::{Sysno, Waits};
use crate::link::wait;
use crate::runtime::Task;
use crate::runtime::syscall::Call;

impl Task {
    pub(in crate::runtime) fn is_sharer_killing_itself(&self, call: &Call) -> bool {
        let [first, second, third, ..] = call.arguments.map(|argument| argument as u32);
        let (target, signal) = match call.name {
            Sysno::tgkill if first == self.process.0 => (second, third),
            Sysno::tgkill => return false,
            _ => (first, second),
        };
        !self.owns_image()
            && signal == libc::SIGKILL as u32
            && [self.id.0, self.process.0].contains(&target)
    }

    /// It would otherwise die with the baton.
    pub(in crate::runtime) fn kill_sharer(&mut self, call: &Call) -> ! {
        self.prepare_to_end(Ending::Signalled(libc::SIGKILL as u8));
        self.complete(call, Ok(0));
        let Call { number, arguments, .. } = *call;
        // SAFETY: the call touches no memory.
        self.end_process(|| _ = unsafe { host::syscall(number.into(), arguments) })
    }

    /// Logs, as effects, the end of each sharer that could not log its own.
    pub(in crate::runtime) fn retire_dead_sharers(&mut self) {
        if !baton::has_sharers() {
            return;
        }
        let members = self.rt.roster.members.iter();
        let dead: Vec<(ThreadId, &Seat)> = members
            .filter(|(_, member)| member.seat.is_dead_sharer())
            .map(|(id, member)| (*id, member.seat))
            .collect();
        for (id, seat) in dead {
            seat.turn.store(turn::DEAD, Relaxed);
            self.rt.scheduler.forget(seat);
            self.rt.writers.retain(|writer| *writer != id);
            self.retire_thread(id);
        }
    }

    pub(super) fn await_vfork_child(&mut self, seat: &'static Seat) {
        self.without_baton(None, Waits::Usually, || {
            while seat.occupied.load(Acquire) != 0 {
                wait(&seat.occupied, 1, None);
            }
        });
        self.commit_change(Self::retire_dead_sharers);
    }

    /// If `word` is cleared at a sharer's end, waits a moment for that, and returns true. The guest
    /// takes it for a wake-up with no cause, and looks at the word again.
    pub(super) fn await_end_of_sharer(&mut self, call: &Call, word: Address) -> bool {
        if !baton::has_sharers() {
            return false;
        }
        let mut members = self.rt.roster.members.values();
        let found = members.find(|it| it.cleared_word == word && it.seat.is_sharer.load(Relaxed));
        let Some(seat) = found.map(|member| member.seat) else { return false };
        let patience = Some(Duration::from_millis(50));
        self.without_baton(Some(call.number), Waits::Usually, || wait(&seat.occupied, 1, patience));
        true
    }
}
