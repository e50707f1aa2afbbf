//! The end of a *sharer*: another process that is a task of this image, as a `vfork` child is.
//!
//! One that exits logs its own end. One that executes a program, or that SIGKILL ends, cannot, and
//! its parent lives on. The kernel then clears [`ThreadSlot::occupied`], and the next task to look
//! logs it.

use std::sync::atomic::Ordering::Relaxed;

use ttd_engine::host::Errno;
use ttd_syscalls::{Sysno, Waits};
use ttd_trace_format::{Address, Ending, ThreadId};
use ttd_without_baton::baton::{self, turn};
use ttd_without_baton::signals::Recipient;
use ttd_without_baton::work::{self, FutexTimeout};
use ttd_without_baton::{RESTART, ThreadSlot};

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
        let [first, second, ..] = call.arguments.map(|argument| argument as i32);
        let recipient = match call.name {
            Sysno::tgkill => Recipient::ThreadOfProcess { process: first, thread: second },
            Sysno::tkill => Recipient::Thread(first),
            _ => Recipient::Process(first),
        };
        self.end_process(work::send_signal(recipient, libc::SIGKILL))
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

    pub(super) fn await_vfork_child(&mut self, child: ThreadId, thread_slot: &'static ThreadSlot) {
        self.rt.task_table.awaited_slots.push(thread_slot);
        self.await_vfork_child_under_gvisor(child, thread_slot);
        self.without_baton(None, Waits::Usually, work::await_vacancy(thread_slot));
        self.rt.task_table.awaited_slots.retain(|it| !std::ptr::eq(*it, thread_slot));
        self.commit_change(Self::retire_dead_sharers);
    }

    /// SIGKILL for a group, which a sharer may be in, and so must not send with the baton.
    pub(in crate::runtime) fn kill_group(&mut self, call: &Call) -> Result<u64, Errno> {
        let waits = if self.owns_image() { Waits::Never } else { Waits::Usually };
        let kill = work::send_signal(Recipient::Process(call.arguments[0] as i32), libc::SIGKILL);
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
        let flags = operation as i32 & libc::FUTEX_PRIVATE_FLAG;
        let timeout = FutexTimeout::After(self.scratch.store_words(&INTERVAL)?);
        let (thread_slot, live) = (self.thread_slot, self.view(Address(word)));
        loop {
            let work =
                work::wait_on_guest_futex(thread_slot, live, expected as u32, flags, timeout);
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
