//! What a real thread needs, and what may be touched without the baton: its two stacks, its place
//! in the queue, and the signals that it has caught.
//!
//! ```text
//! guard page | stack | ThreadSlot | signal stack
//! ```
#![allow(unsafe_code)]

use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};

use ttd_engine::host::{self, Errno};
use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::signals::{Info, bit};

const STACK: u64 = 256 << 10;
const THREAD_SLOT: u64 = (size_of::<ThreadSlot>() as u64).next_multiple_of(PAGE_SIZE);
const SIGNAL_STACK: u64 = 64 << 10;

/// Thread slots are reused and never unmapped, so a stale reference to one is harmless. All zeros
/// is valid.
#[repr(C)]
pub struct ThreadSlot {
    /// See [`crate::baton`].
    pub turn: AtomicU32,
    pub(crate) next_in_queue: AtomicUsize,
    /// Nonzero while a thread uses the slot. The kernel clears it when that exits or executes.
    pub occupied: AtomicU32,
    /// For a process that only shares this memory, its parent, which may be killed with the baton.
    pub depends_on: AtomicU32,
    /// The thread is of another process that shares this memory, as a `vfork` child does.
    pub is_sharer: AtomicBool,
    /// The thread's real `robust_list_head`.
    pub robust_head: [AtomicU64; 3],
    /// The signals whose `infos` the handler has filled.
    pub caught: AtomicU64,
    infos: [UnsafeCell<Info>; 64],
}

impl ThreadSlot {
    pub fn allocate() -> Result<&'static Self, Errno> {
        let memory = host::allocate(PAGE_SIZE + STACK + THREAD_SLOT + SIGNAL_STACK)?;
        // SAFETY: the memory is fresh, zeroed and never unmapped.
        unsafe {
            host::protect(Span::new(memory.start, PAGE_SIZE), libc::PROT_NONE)?;
            Ok(&*((memory.start + PAGE_SIZE + STACK).0 as *const Self))
        }
    }

    /// # Safety
    /// `start` must be that of a slot's signal stack.
    pub(crate) unsafe fn of_signal_stack(start: u64) -> &'static Self {
        // SAFETY: passed on to the caller.
        unsafe { &*((start - THREAD_SLOT) as *const Self) }
    }

    #[inline]
    pub fn is_dead_sharer(&self) -> bool {
        self.is_sharer.load(Relaxed) && self.occupied.load(Acquire) == 0
    }

    pub(crate) fn stack_top(&self) -> Address {
        Address(core::ptr::from_ref(self) as u64)
    }

    /// Makes this the calling thread's slot.
    pub fn take_up(&'static self) -> Result<(), Errno> {
        // SAFETY: the stack is this slot's, and a slot has one thread at a time.
        unsafe { host::set_signal_stack(Span::new(self.stack_top() + THREAD_SLOT, SIGNAL_STACK)) }
    }

    /// For the signal handler, on the slot's own thread.
    pub(crate) fn catch(&self, signal: i32, info: &Info) {
        // SAFETY: the handler runs with all signals blocked, and an entry is read only while its
        // signal is blocked too. A fault signal never is, but two of one kind merge anyway.
        unsafe { self.infos[signal as usize - 1].get().write_volatile(*info) };
        self.caught.fetch_or(bit(signal), Release);
    }

    #[inline]
    pub fn has_caught(&self) -> bool {
        self.caught.load(Relaxed) != 0
    }

    pub fn take_caught(&self) -> impl Iterator<Item = Info> {
        let caught = self.caught.swap(0, Acquire);
        let signals = (1..=64).filter(move |&signal| caught & bit(signal) != 0);
        // SAFETY: see `catch`.
        signals.map(|signal| unsafe { self.infos[signal as usize - 1].get().read_volatile() })
    }
}
