//! `clone`, and the two values that cross it by pointer: the runtime, and a new thread's task.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Acquire;

use ttd_engine::host::{self, Errno};
use ttd_trace_format::ThreadId;
use ttd_without_baton::ThreadSlot;
use ttd_without_baton::signals::FAULTS;

use crate::runtime::{Runtime, Task};

/// The flags that would have the kernel write the guest's memory or the runtime's registers. They
/// never reach it from the guest, and the runtime does what they ask for itself.
const EMULATED: u64 = (libc::CLONE_SETTLS
    | libc::CLONE_PARENT_SETTID
    | libc::CLONE_CHILD_SETTID
    | libc::CLONE_CHILD_CLEARTID) as u64;

/// The runtime, as a task that holds the baton sees it. Giving the baton up takes `&mut Task`, so
/// no borrow of the runtime can outlast a turn.
pub(in crate::runtime) struct Held(NonNull<Runtime>);

impl Held {
    pub fn new(runtime: Runtime) -> Self {
        Self(Box::leak(Box::new(runtime)).into())
    }

    /// The same runtime, for the task of a new thread.
    pub fn for_new_thread(&self) -> Self {
        Self(self.0)
    }
}

impl Deref for Held {
    type Target = Runtime;

    #[inline]
    fn deref(&self) -> &Runtime {
        // SAFETY: the runtime is never freed, and only the baton's holder gets here.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for Held {
    #[inline]
    fn deref_mut(&mut self) -> &mut Runtime {
        // SAFETY: as for `deref`.
        unsafe { self.0.as_mut() }
    }
}

/// A task that belongs to its own thread. Dropping this leaks the task, as a forked child must.
pub struct StartedTask {
    task: NonNull<Task>,
    thread_slot: &'static ThreadSlot,
}

impl StartedTask {
    /// Frees the task if its thread is gone, and otherwise leaks it.
    pub fn free(self) {
        if self.thread_slot.occupied.load(Acquire) == 0 {
            // SAFETY: the task was boxed when it was made, and its thread is gone.
            drop(unsafe { Box::from_raw(self.task.as_ptr()) });
        }
    }
}

/// Starts a thread that runs `task` once it gets the baton, and fills in the task's ids. Afterwards
/// all signals but faults are blocked. On failure the task is given back.
pub(in crate::runtime) fn start_thread(
    flags: u32,
    task: Box<Task>,
    pidfd: &mut i32,
    clears_handlers: bool,
) -> Result<(ThreadId, StartedTask), (Errno, Box<Task>)> {
    unsafe extern "C" fn run<const CLEARS_HANDLERS: bool>(task: NonNull<()>) -> ! {
        // SAFETY: the parent is done with the task before it gives up the baton.
        unsafe { task.cast::<Task>().as_mut() }.run_new_thread(CLEARS_HANDLERS)
    }
    let run = if clears_handlers { run::<true> } else { run::<false> };
    let flags = u64::from(flags) & !EMULATED | (libc::CLONE_VM | libc::CLONE_CHILD_CLEARTID) as u64;
    let (thread_slot, mut task) = (task.thread_slot, NonNull::from(Box::leak(task)));
    // The child has no signal stack yet.
    host::set_signal_mask(u64::MAX);
    // SAFETY: the thread slot is vacant, and the child touches only that until it has the baton.
    let started =
        unsafe { ttd_without_baton::start_thread(flags, thread_slot, pidfd, run, task.cast()) };
    host::set_signal_mask(!FAULTS);
    // SAFETY: no thread was started, so the task is still only here.
    let id = started.map_err(|errno| (errno, unsafe { Box::from_raw(task.as_ptr()) }))?;
    // SAFETY: the child is waiting for the baton.
    let child = unsafe { task.as_mut() };
    child.id = id;
    if flags & libc::CLONE_THREAD as u64 == 0 {
        child.process = id;
    }
    Ok((id, StartedTask { task, thread_slot }))
}

/// A `clone` that copies memory. Returns 0 in the child.
#[inline]
pub fn fork(flags: u32, pidfd: &mut i32) -> Result<u64, Errno> {
    let flags = u64::from(flags) & !(EMULATED | libc::CLONE_VM as u64);
    // SAFETY: the child gets a copy of everything, with the baton held and no lock taken.
    unsafe { host::syscall(libc::SYS_clone, [flags, 0, std::ptr::from_mut(pidfd) as u64]) }
}
