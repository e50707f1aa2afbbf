//! Robust locks, whose words the kernel would write when their owner ends. The runtime does that
//! itself, so that it is logged.
//!
//! SIGKILL leaves it no time to, and the kernel cannot follow the guest's list through shared
//! memory, which is inaccessible. So the kernel is given a second list, of the locks in shared memory
//! alone, latest first. Its links are in private pages, a fixed distance below the live words.

use std::sync::atomic::Ordering::SeqCst;

use libc::{FUTEX_OWNER_DIED, FUTEX_TID_MASK, FUTEX_WAITERS};
use ttd_engine::host::{self, Errno};
use ttd_engine::memory;
use ttd_trace_format::{Address, Span, ThreadId};

use crate::runtime::Task;
use crate::runtime::raw::process;

const ROBUST_HEAD_LENGTH: u64 = 24;
/// The kernel gives up on a longer list too.
const LONGEST_ROBUST_LIST: usize = 2048;
/// Far enough to lead out of the addresses that the kernel picks, and those that the guest gets.
const LINK_DISTANCE: u64 = 1 << 44;

fn link_of(live: Address) -> Address {
    live - LINK_DISTANCE
}

impl Task {
    pub(in crate::runtime) fn set_robust_list(
        &mut self,
        head: Address,
        length: u64,
    ) -> Result<u64, Errno> {
        let id = self.id;
        let member = self.rt.task_table.get(id).filter(|_| length == ROBUST_HEAD_LENGTH);
        member.ok_or(Errno(libc::EINVAL))?.robust_list = head;
        Ok(0)
    }

    pub(in crate::runtime) fn get_robust_list(
        &mut self,
        [thread, head_to, length_to, ..]: [u64; 6],
    ) -> Result<u64, Errno> {
        let thread = if thread as u32 == 0 { self.id } else { ThreadId(thread as u32) };
        let head = self.rt.task_table.get(thread).ok_or(Errno(libc::EPERM))?.robust_list;
        self.write_guest(Address(length_to), &ROBUST_HEAD_LENGTH.to_le_bytes())?;
        self.write_guest(Address(head_to), &head.0.to_le_bytes()).map(|()| 0)
    }

    /// Call when `value` has been stored atomically in a word that may be a lock.
    pub(in crate::runtime) fn follow_robust_lock(&mut self, word: Address, value: u32) {
        let (id, live) = (self.id, self.view(word));
        let Some(member) = self.rt.task_table.get(id).filter(|_| live != word) else { return };
        let (head, held) =
            (member.robust_list, member.held_robust_locks.iter().position(|it| *it == live));
        match (held, value & FUTEX_TID_MASK == id.0) {
            (Some(index), false) => self.unlink_robust_lock(index),
            (None, true) => {
                if let Ok(Some([_, offset, entry])) = self.read_optional(head)
                    && Address(entry & !1) + offset == word
                    && self.link_robust_lock(live).is_none()
                {
                    self.damage(
                        "a robust lock cannot be recorded, because the program has mapped the addresses that ttd needs for it"
                            .into(),
                    );
                }
            }
            _ => {}
        }
    }

    /// The list is whole after each store, since SIGKILL may come between any two.
    fn link_robust_lock(&mut self, live: Address) -> Option<()> {
        let link = link_of(live);
        for page in [link, link + 7].map(|byte| Span::new(byte, 1).pages()) {
            if !self.rt.robust_link_pages.contains(&page) {
                host::claim(page, libc::PROT_READ | libc::PROT_WRITE).ok()?;
                self.rt.robust_link_pages.push(page);
            }
        }
        let (id, [first, distance, _]) = (self.id, &self.thread_slot.robust_head);
        let head = Address(first.as_ptr() as u64);
        let held = &mut self.rt.task_table.get(id)?.held_robust_locks;
        let next = held.last().copied().map_or(head, link_of);
        memory::write(link, &next.0.to_le_bytes()).ok()?;
        distance.store(LINK_DISTANCE, SeqCst);
        first.store(link.0, SeqCst);
        held.push(live);
        // No link is ever unmapped.
        process::set_robust_list(&self.thread_slot.robust_head).ok()
    }

    fn unlink_robust_lock(&mut self, index: usize) {
        let (id, head) = (self.id, Address(self.thread_slot.robust_head[0].as_ptr() as u64));
        let Some(member) = self.rt.task_table.get(id) else { return };
        let held = &mut member.held_robust_locks;
        held.remove(index);
        let link_or_head = |lock: Option<&Address>| lock.copied().map_or(head, link_of);
        let (later, earlier) = (link_or_head(held.get(index)), link_or_head(held[..index].last()));
        let _ = memory::write(later, &earlier.0.to_le_bytes());
    }

    /// Marks each robust lock that `thread` holds as having lost its owner, and wakes its waiters.
    pub(super) fn abandon_robust_locks(&mut self, thread: ThreadId) {
        let Some(head) = self.rt.task_table.get(thread).map(|member| member.robust_list) else {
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
