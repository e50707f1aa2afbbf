//! The end of a *sharer*: another process that is a task of this image, as a `vfork` child is.
//!
//! One that exits logs its own end. One that executes a program, or that SIGKILL ends, cannot, and
//! its parent lives on. The kernel then clears [`ThreadSlot::occupied`], and the next task to look
//! logs it.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use ttd_engine::host::{self, Errno};
use ttd_syscalls::{Sysno, Waits};
use ttd_trace_format::{Address, Ending, ThreadId};

use super::ThreadSlot;
use super::baton::{self, turn};
use crate::link::wait;
use crate::runtime::Task;
use crate::runtime::signals::{RESTART, wait_in_kernel};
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
        let members = self.rt.task_table.members.iter();
        let dead: Vec<(ThreadId, &ThreadSlot)> = members
            .filter(|(_, member)| member.thread_slot.is_dead_sharer())
            .map(|(id, member)| (*id, member.thread_slot))
            .collect();
        for (id, thread_slot) in dead {
            thread_slot.turn.store(turn::DEAD, Relaxed);
            self.rt.scheduler.forget(thread_slot);
            self.rt.writers.retain(|writer| *writer != id);
            self.retire_thread(id);
        }
    }

    pub(super) fn await_vfork_child(&mut self, thread_slot: &'static ThreadSlot) {
        self.without_baton(None, Waits::Usually, || {
            while thread_slot.occupied.load(Acquire) != 0 {
                wait(&thread_slot.occupied, 1, None);
            }
        });
        self.commit_change(Self::retire_dead_sharers);
    }

    /// SIGKILL for a group, which a sharer may be in, and so must not send with the baton.
    pub(in crate::runtime) fn kill_group(&mut self, call: &Call) -> Result<u64, Errno> {
        let waits = if self.owns_image() { Waits::Never } else { Waits::Usually };
        // SAFETY: the call touches no memory.
        let kill = || unsafe { host::syscall(libc::SYS_kill, call.arguments) };
        self.without_baton(Some(call.number), waits, kill)
    }

    /// Whether the end of a sharer is to clear `word`, and wake those that wait there.
    pub(super) fn is_cleared_by_sharer(&self, word: Address) -> bool {
        let mut members = self.rt.task_table.members.values();
        baton::has_sharers()
            && members.any(|it| it.cleared_word == word && it.thread_slot.is_sharer.load(Relaxed))
    }

    /// A futex wait with no time limit on such a word. No other task may be awake to see the end.
    pub(super) fn await_end_of_sharer(&mut self, call: &Call) -> Result<u64, Errno> {
        const INTERVAL: [u64; 2] = [0, 50_000_000];
        let [word, operation, expected, ..] = call.arguments;
        let wait = operation & libc::FUTEX_PRIVATE_FLAG as u64 | libc::FUTEX_WAIT as u64;
        let interval = self.scratch.store_words(&INTERVAL)?.0;
        let (thread_slot, arguments) =
            (self.thread_slot, [self.view(Address(word)).0, wait, expected, interval, 0, 0]);
        loop {
            // SAFETY: the call changes no memory.
            let work = || unsafe { wait_in_kernel(thread_slot, libc::SYS_futex, &arguments) };
            match self.without_baton(Some(call.number), Waits::Usually, work) {
                Err(Errno(libc::ETIMEDOUT)) => self.commit_change(Self::retire_dead_sharers),
                Err(Errno(libc::EINTR)) => return Err(RESTART),
                result => return result,
            }
            if !self.is_cleared_by_sharer(Address(word)) {
                return Ok(0);
            }
        }
    }
}
