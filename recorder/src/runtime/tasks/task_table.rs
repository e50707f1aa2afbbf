//! The tasks of an image, and what each must know of the others.

use std::sync::atomic::Ordering::Acquire;

use rustc_hash::FxHashMap;
use ttd_engine::Cpu;
use ttd_engine::host::Errno;
use ttd_trace_format::{Address, ThreadId};
use ttd_without_baton::{ThreadSlot, baton};

use crate::link::Stuck;
use crate::runtime::raw::tasks::StartedTask;

/// A wait with no time limit that only this run's own threads or processes can end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waiting {
    OnLock,
    OnChild,
}

pub struct Member {
    pub process: ThreadId,
    pub thread_slot: &'static ThreadSlot,
    /// `None` for an image's first task, which is never freed.
    pub(super) task: Option<StartedTask>,
    pub robust_list: Address,
    /// The live words of those that are in shared memory, in the order in which they were taken.
    pub(super) held_robust_locks: Vec<Address>,
    /// Zeroed, and woken, when the thread ends.
    pub cleared_word: Address,
    /// Its registers when it last gave up the baton, and the system call in which it did.
    pub cpu: Box<Cpu>,
    pub waiting_in: Option<u32>,
    pub(super) suspended: bool,
}

impl Member {
    pub(super) fn new(
        process: ThreadId,
        thread_slot: &'static ThreadSlot,
        task: Option<StartedTask>,
    ) -> Self {
        let (robust_list, cleared_word) = Default::default();
        Self {
            process,
            thread_slot,
            task,
            robust_list,
            held_robust_locks: Vec::new(),
            cleared_word,
            cpu: Box::default(),
            waiting_in: None,
            suspended: false,
        }
    }
}

#[derive(Default)]
pub struct TaskTable {
    pub(super) members: FxHashMap<ThreadId, Member>,
    /// Their threads may not be quite gone.
    departed: Vec<Member>,
    /// Those of `vfork` children whose parents have yet to see them vacant, and so are not reused.
    pub(super) awaited_slots: Vec<&'static ThreadSlot>,
    on_locks: usize,
    on_children: usize,
}

impl TaskTable {
    pub fn of_one(id: ThreadId, thread_slot: &'static ThreadSlot) -> Self {
        Self {
            members: [(id, Member::new(id, thread_slot, None))].into_iter().collect(),
            ..Self::default()
        }
    }

    #[inline]
    pub fn is_alone(&self) -> bool {
        self.members.len() == 1
    }

    pub fn iter(&self) -> impl Iterator<Item = (ThreadId, &Member)> {
        self.members.iter().map(|(&id, member)| (id, member))
    }

    pub fn has(&self, id: ThreadId) -> bool {
        self.members.contains_key(&id)
    }

    pub fn get(&mut self, id: ThreadId) -> Option<&mut Member> {
        self.members.get_mut(&id)
    }

    pub(super) fn remove(&mut self, id: ThreadId) {
        let Some(member) = self.members.remove(&id) else { return };
        baton::set_sharer(member.thread_slot, false);
        self.departed.extend(member.task.is_some().then_some(member));
    }

    pub(super) fn vacant_thread_slot(&mut self) -> Result<&'static ThreadSlot, Errno> {
        let is_reusable = |member: &Member| {
            member.thread_slot.occupied.load(Acquire) == 0
                && !self.awaited_slots.iter().any(|it| std::ptr::eq(*it, member.thread_slot))
        };
        let Some(index) = self.departed.iter().position(is_reusable) else {
            return ThreadSlot::allocate();
        };
        let member = self.departed.swap_remove(index);
        if let Some(task) = member.task {
            task.free();
        }
        member.thread_slot.caught.store(0, std::sync::atomic::Ordering::Relaxed);
        Ok(member.thread_slot)
    }

    pub(super) fn count_waiting(&mut self, waiting: Waiting, change: isize) {
        let count =
            if waiting == Waiting::OnLock { &mut self.on_locks } else { &mut self.on_children };
        *count = count.wrapping_add_signed(change);
    }

    pub(super) fn stuck(&self, handles_signals: impl FnOnce() -> bool) -> Stuck {
        if self.on_locks + self.on_children < self.members.len() {
            Stuck::No
        } else if self.on_children > 0 {
            Stuck::OnChildren
        } else if handles_signals() {
            Stuck::OnLocksOrSignals
        } else {
            Stuck::OnLocks
        }
    }
}
