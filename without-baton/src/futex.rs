//! Waiting on a word of memory, which other processes may share.
#![allow(unsafe_code)]

use core::sync::atomic::AtomicU32;
use core::time::Duration;

use ttd_engine::host;

/// Sleeps while `word` holds `value`, and may return early.
#[inline]
pub fn wait(word: &AtomicU32, value: u32, limit: Option<Duration>) {
    let limit = limit.map(|limit| [limit.as_secs(), limit.subsec_nanos().into()]);
    let limit = limit.as_ref().map_or(0, |limit| limit.as_ptr() as u64);
    // SAFETY: the call only reads the word and the time.
    let _ = unsafe {
        host::syscall(
            libc::SYS_futex,
            [word.as_ptr() as u64, libc::FUTEX_WAIT as u64, value.into(), limit],
        )
    };
}

#[inline]
pub fn wake(word: &AtomicU32) {
    // SAFETY: the call changes no memory.
    let _ = unsafe {
        host::syscall(
            libc::SYS_futex,
            [word.as_ptr() as u64, libc::FUTEX_WAKE as u64, i32::MAX as u64],
        )
    };
}
