//! Priority-inheriting futexes, whose words the kernel would write at a time of its own. They are
//! rebuilt here from plain waits and wakes.

use libc::{FUTEX_TID_MASK, FUTEX_WAITERS};
use ttd_engine::host::Errno;
use ttd_syscalls::{FUTEX_LOCK_PI2, Waits};
use ttd_trace_format::{Address, Span};
use ttd_without_baton::RESTART;
use ttd_without_baton::work::{self, FutexTimeout};

use super::Waiting;
use crate::runtime::Task;
use crate::runtime::raw::{guest, process};
use crate::runtime::syscall::Call;

impl Task {
    pub(super) fn wake_futex(&self, word: Address, count: i32) {
        guest::wake_futex(self.view(word), count);
    }

    pub(in crate::runtime) fn lock_pi(&mut self, call: &Call) -> Result<u64, Errno> {
        let [word, operation, _, deadline, ..] = call.arguments;
        let (word, command) = (Address(word), operation as i32 & libc::FUTEX_CMD_MASK);
        let (me, mut others_wait) = (self.id.0, 0);
        let tries_only = command == libc::FUTEX_TRYLOCK_PI;
        loop {
            let claim = |now: u32| match now & FUTEX_TID_MASK {
                0 => now | me | others_wait,
                owner if owner == me || tries_only => now,
                _ => now | FUTEX_WAITERS,
            };
            let before = self.commit_change(|task| task.update_word(word, claim))?;
            let owner = before & FUTEX_TID_MASK;
            match owner {
                0 => {
                    self.follow_robust_lock(word, me);
                    return Ok(0);
                }
                _ if owner == me => return Err(Errno(libc::EDEADLK)),
                _ if tries_only => return Err(Errno(libc::EAGAIN)),
                _ if !process::thread_exists(owner) => return Err(Errno(libc::ESRCH)),
                _ => others_wait = FUTEX_WAITERS,
            }
            let clock = if command == FUTEX_LOCK_PI2 {
                operation as i32 & libc::FUTEX_CLOCK_REALTIME
            } else {
                libc::FUTEX_CLOCK_REALTIME
            };
            let (live, expected) = (self.view(word), before | FUTEX_WAITERS);
            let timeout = FutexTimeout::At(self.view_to_read(Span::new(Address(deadline), 16))?);
            let work = work::wait_on_guest_futex(self.thread_slot, live, expected, clock, timeout);
            let is_endless = deadline == 0 && self.view(word) == word;
            // The kernel would hand the lock straight to a waiter.
            let waited = self.waiting_first_for(word, |task| match is_endless {
                true => task.wait_on(Waiting::OnLock, call.number, work),
                false => task.without_baton(Some(call.number), Waits::Usually, work),
            });
            match waited {
                Ok(_) | Err(Errno(libc::EAGAIN)) => {}
                // The kernel restarts this wait whatever the handler's flags.
                Err(Errno(libc::EINTR)) => return Err(RESTART),
                Err(errno) => return Err(errno),
            }
        }
    }

    pub(in crate::runtime) fn unlock_pi(&mut self, word: Address) -> Result<u64, Errno> {
        let me = self.id.0;
        let before =
            self.update_word(word, |now| if now & FUTEX_TID_MASK == me { 0 } else { now })?;
        if before & FUTEX_TID_MASK != me {
            return Err(Errno(libc::EPERM));
        }
        self.follow_robust_lock(word, 0);
        self.wake_futex(word, i32::MAX);
        Ok(0)
    }
}
