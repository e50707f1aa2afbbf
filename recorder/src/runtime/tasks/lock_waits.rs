//! Gives a thread that is woken for a lock its chance at it.
//!
//! The thread that released a lock usually takes it again before the woken one has the baton, and
//! may hold it at the end of every turn. So once a thread has woken in vain twice, the next release
//! hands it the baton at once. Doing that at every release would make a busy lock very slow.

use std::sync::atomic::Ordering::Acquire;
use std::time::{Duration, Instant};

use ttd_engine::host::Errno;
use ttd_syscalls::Signature;
use ttd_trace_format::Address;
use ttd_without_baton::baton::{self, turn};

use crate::runtime::Task;
use crate::runtime::raw::process::yield_processor;
use crate::runtime::syscall::Call;

const WAKINGS_IN_VAIN: u8 = 2;
/// How long a release waits for the kernel to run the thread that it woke.
const WAKING_PATIENCE: Duration = Duration::from_millis(20);

/// The word of the thread's last wait, and how often it has waited there with no other futex call.
#[derive(Default)]
pub struct History(Address, u8);

impl Task {
    pub(in crate::runtime) fn wait_on_futex(
        &mut self,
        call: &Call,
        signature: &Signature,
    ) -> Result<u64, Errno> {
        let (word, has_timeout) = (Address(call.arguments[0]), call.arguments[3] != 0);
        if !has_timeout && self.is_cleared_by_sharer(word) {
            return self.await_end_of_sharer(call);
        }
        let History(last, waits) = self.waits.locks;
        let in_vain = if last == word { waits } else { 0 };
        self.waits.locks = History(word, (in_vain + 1) % (WAKINGS_IN_VAIN + 1));
        match in_vain == WAKINGS_IN_VAIN {
            true => self.waiting_first_for(word, |task| task.perform(call, signature)),
            false => self.perform(call, signature),
        }
    }

    /// While `wait` lasts, a thread that releases the lock at `word` hands the baton on.
    pub(super) fn waiting_first_for<T>(
        &mut self,
        word: Address,
        wait: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let thread_slot = self.thread_slot;
        self.rt.scheduler.first_for_locks.push((word, thread_slot));
        let result = wait(self);
        self.rt.scheduler.first_for_locks.retain(|(_, other)| !std::ptr::eq(*other, thread_slot));
        result
    }

    /// Call once a futex call has been logged.
    pub(super) fn schedule_after_futex(&mut self, call: &Call, result: Result<u64, Errno>) {
        let (word, command) =
            (Address(call.arguments[0]), call.arguments[1] as i32 & libc::FUTEX_CMD_MASK);
        if !matches!(command, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET) {
            self.waits.locks = History::default();
        }
        let released = match command {
            libc::FUTEX_WAKE | libc::FUTEX_WAKE_BITSET => matches!(result, Ok(1..)),
            _ => command == libc::FUTEX_UNLOCK_PI && result.is_ok(),
        };
        let mut waiting = self.rt.scheduler.first_for_locks.iter();
        let Some(&(_, thread_slot)) = waiting.find(|(lock, _)| released && *lock == word) else {
            return;
        };
        let started = Instant::now();
        // The kernel may have woken another of the waiters.
        while !baton::has_arrivals()
            && thread_slot.turn.load(Acquire) == turn::AWAY
            && started.elapsed() < WAKING_PATIENCE
        {
            yield_processor();
        }
        self.yield_to_woken();
    }
}
