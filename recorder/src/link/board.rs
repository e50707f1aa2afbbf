//! The counters and flags that all the processes of a run share.
#![allow(unsafe_code)]

use std::io;
use std::ops::Deref;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use super::shared_page::{SharedPages, wait, wake};

pub struct Board(SharedPages);

#[repr(C)]
pub struct Counters {
    pub sequence: AtomicU64,
    pub outputs: AtomicU64,
    /// The id last given out; the first image is 0.
    pub images: AtomicU32,
    pub files: AtomicU32,
    /// 0 if free, 1 if held, 2 if others wait too.
    output_lock: AtomicU32,
    /// The supervisor wants every process to end.
    pub halt: AtomicBool,
}

impl Board {
    pub fn create() -> io::Result<OwnedFd> {
        SharedPages::create(size_of::<Counters>() as u64)
    }

    pub fn map(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        SharedPages::map(descriptor).map(Self)
    }
}

impl Deref for Board {
    type Target = Counters;

    fn deref(&self) -> &Counters {
        // SAFETY: the counters are atomics, within one page.
        unsafe { self.0.header() }
    }
}

impl Counters {
    /// Keeps writes to the standard streams in the order in which they are numbered. The holder
    /// may be blocked or dead, so this gives up after a while, and goes ahead.
    pub fn lock_output(&self) {
        if self.output_lock.compare_exchange(0, 1, Ordering::Acquire, Ordering::Relaxed).is_ok() {
            return;
        }
        for _ in 0..20 {
            if self.output_lock.swap(2, Ordering::Acquire) == 0 {
                return;
            }
            wait(&self.output_lock, 2, Some(Duration::from_millis(5)));
        }
    }

    pub fn unlock_output(&self) {
        if self.output_lock.swap(0, Ordering::Release) == 2 {
            wake(&self.output_lock);
        }
    }
}
