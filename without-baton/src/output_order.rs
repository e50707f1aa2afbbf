//! Numbers the writes that the processes of a run make to the standard streams.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use core::time::Duration;

use crate::futex::{wait, wake};

/// It lies in shared memory, and all zeros is its first state.
#[repr(C)]
pub struct OutputOrder {
    count: AtomicU64,
    /// 0 if free, 1 if held, 2 if others wait too.
    lock: AtomicU32,
}

impl OutputOrder {
    #[inline]
    pub fn next_number(&self) -> u64 {
        self.count.fetch_add(1, Relaxed)
    }

    /// Keeps writes to the standard streams in the order in which they are numbered. The holder
    /// may be blocked or dead, so this gives up after a while, and goes ahead.
    #[inline]
    pub(crate) fn lock(&self) {
        if self.lock.compare_exchange(0, 1, Acquire, Relaxed).is_ok() {
            return;
        }
        for _ in 0..20 {
            if self.lock.swap(2, Acquire) == 0 {
                return;
            }
            wait(&self.lock, 2, Some(Duration::from_millis(5)));
        }
    }

    #[inline]
    pub(crate) fn unlock(&self) {
        if self.lock.swap(0, Release) == 2 {
            wake(&self.lock);
        }
    }
}
