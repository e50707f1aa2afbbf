//! The futexes whose words the kernel would write at a time of its own: priority-inheriting ones,
//! and robust ones when their owner ends. Both are rebuilt here from plain waits and wakes.

use std::sync::atomic::Ordering::Relaxed;

use libc::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};
use ttd_engine::host::{self, Errno};
use ttd_trace_format::{Address, ThreadId};

use super::Waiting;
use crate::calls::{FUTEX_LOCK_PI2, Waits};
use crate::runtime::Task;
use crate::runtime::signals::{RESTART, wait_in_kernel};
use crate::runtime::syscall::Call;

const ROBUST_HEAD_LENGTH: u64 = 24;
/// The kernel gives up on a longer list too.
const LONGEST_ROBUST_LIST: usize = 2048;

impl Task {
    pub(super) fn wake_futex(&self, word: Address, count: i32) {
        // SAFETY: the call changes no memory.
        let _ = unsafe {
            host::syscall(
                libc::SYS_futex,
                [self.view(word).0, libc::FUTEX_WAKE as u64, count as u64],
            )
        };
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
            // SAFETY: this only asks whether the thread exists.
            let exists =
                || unsafe { host::syscall(libc::SYS_sched_getscheduler, [owner.into()]) }.is_ok();
            match owner {
                0 => return Ok(0),
                _ if owner == me => return Err(Errno(libc::EDEADLK)),
                _ if tries_only => return Err(Errno(libc::EAGAIN)),
                _ if !exists() => return Err(Errno(libc::ESRCH)),
                _ => others_wait = FUTEX_WAITERS,
            }
            let clock = if command == FUTEX_LOCK_PI2 {
                operation as i32 & libc::FUTEX_CLOCK_REALTIME
            } else {
                libc::FUTEX_CLOCK_REALTIME
            };
            let (seat, wait) = (self.seat, (libc::FUTEX_WAIT_BITSET | clock) as u64);
            let expected = (before | FUTEX_WAITERS).into();
            let arguments = [
                self.view(word).0,
                wait,
                expected,
                self.view(Address(deadline)).0,
                0,
                u32::MAX.into(),
            ];
            // SAFETY: the call changes no memory.
            let work = || unsafe { wait_in_kernel(seat, libc::SYS_futex, &arguments) };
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
        self.wake_futex(word, i32::MAX);
        Ok(0)
    }

    pub(in crate::runtime) fn set_robust_list(
        &mut self,
        head: Address,
        length: u64,
    ) -> Result<u64, Errno> {
        let id = self.id;
        let member = self.rt.roster.get(id).filter(|_| length == ROBUST_HEAD_LENGTH);
        member.ok_or(Errno(libc::EINVAL))?.robust_list = head;
        Ok(0)
    }

    pub(in crate::runtime) fn get_robust_list(
        &mut self,
        [thread, head_to, length_to, ..]: [u64; 6],
    ) -> Result<u64, Errno> {
        let thread = if thread as u32 == 0 { self.id } else { ThreadId(thread as u32) };
        let head = self.rt.roster.get(thread).ok_or(Errno(libc::EPERM))?.robust_list;
        self.write_guest(Address(length_to), &ROBUST_HEAD_LENGTH.to_le_bytes())?;
        self.write_guest(Address(head_to), &head.0.to_le_bytes()).map(|()| 0)
    }

    /// Call when an atomic instruction has stored `value` in a word of shared memory.
    ///
    /// SIGKILL leaves no time for [`Self::abandon_robust_locks`], and the kernel cannot follow the
    /// guest's list through memory that is inaccessible. It can be given one lock by itself, though,
    /// as the operation under way: the one that this thread took last.
    pub(in crate::runtime) fn follow_robust_lock(&mut self, word: Address, value: u32) {
        let (id, live) = (self.id, self.view(word).0);
        let [first, _, under_way] = &self.seat.robust_head;
        if value & FUTEX_TID_MASK != id.0 {
            let _ = under_way.compare_exchange(live, 0, Relaxed, Relaxed);
            return;
        }
        let head = self.rt.roster.get(id).map_or(Address(0), |member| member.robust_list);
        if let Ok(Some([_, offset, entry])) = self.read_optional(head)
            && Address(entry & !1) + offset == word
        {
            first.store(first.as_ptr() as u64, Relaxed);
            under_way.store(live, Relaxed);
            // SAFETY: the head is an empty list in the seat, which is never unmapped.
            let _ = unsafe {
                host::syscall(
                    libc::SYS_set_robust_list,
                    [first.as_ptr() as u64, ROBUST_HEAD_LENGTH],
                )
            };
        }
    }

    /// Marks each robust lock that `thread` holds as having lost its owner, and wakes its waiters.
    pub(super) fn abandon_robust_locks(&mut self, thread: ThreadId) {
        let Some(head) = self.rt.roster.get(thread).map(|member| member.robust_list) else {
            return;
        };
        let Ok(Some([first, offset, under_way])) = self.read_optional(head) else { return };
        // The low bit of a link marks a priority-inheriting lock.
        let entry = |link: u64| {
            Some(Address(link & !1)).filter(|&entry| entry != head && entry != Address(0))
        };
        let next = |last: &Address| entry(self.read_words::<1>(*last).ok()?[0]);
        let listed = std::iter::successors(entry(first), next).take(LONGEST_ROBUST_LIST);
        for word in listed.chain(entry(under_way)).map(|entry| entry + offset).collect::<Vec<_>>() {
            let is_held = |now: u32| now & FUTEX_TID_MASK == thread.0;
            let abandon =
                |now| if is_held(now) { now & FUTEX_WAITERS | FUTEX_OWNER_DIED } else { now };
            if self.update_word(word, abandon).is_ok() {
                self.wake_futex(word, i32::MAX);
            }
        }
    }
}
