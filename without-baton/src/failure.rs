//! Ends a process whose recording cannot go on, and cannot log why. The supervisor is told, so that
//! `ttd` does not exit as if all had been stored.
#![allow(unsafe_code)]

use core::sync::atomic::{AtomicPtr, AtomicU8, Ordering::Relaxed};

use ttd_engine::host;

/// The exit status of a process whose recording could not go on, as `env` has for its own failure.
pub const RECORDER_FAILED: i32 = 125;

/// Why a process was ended. Each is one bit of the flag.
#[derive(Clone, Copy)]
pub enum Cause {
    /// The process has said why.
    Other = 1,
    /// See [`crate::fuse`].
    WaitsForOwnFuse = 2,
}

static FLAG: AtomicPtr<AtomicU8> = AtomicPtr::new(core::ptr::null_mut());

/// # Safety
/// The flag must stay mapped until another is given.
pub unsafe fn report_to(flag: &AtomicU8) {
    FLAG.store(core::ptr::from_ref(flag).cast_mut(), Relaxed);
}

pub(crate) fn report(cause: Cause) {
    // SAFETY: see `report_to`.
    if let Some(flag) = unsafe { FLAG.load(Relaxed).as_ref() } {
        flag.fetch_or(cause as u8, Relaxed);
    }
}

pub fn exit() -> ! {
    report(Cause::Other);
    host::exit(RECORDER_FAILED)
}

/// Writes a whole line to standard error.
pub fn say(line: &str) {
    // SAFETY: the call only reads the line.
    let _ = unsafe { host::syscall(libc::SYS_write, [2, line.as_ptr() as u64, line.len() as u64]) };
}
