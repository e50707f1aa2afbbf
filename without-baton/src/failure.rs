//! Ends a process whose recording cannot go on, and cannot log why. The supervisor is told, so that
//! `ttd` does not exit as if all had been stored.
#![allow(unsafe_code)]

use core::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use ttd_engine::host;

/// The exit status of a process whose recording could not go on, as `env` has for its own failure.
pub const RECORDER_FAILED: i32 = 125;

static FLAG: AtomicPtr<AtomicBool> = AtomicPtr::new(core::ptr::null_mut());

/// # Safety
/// The flag must stay mapped until another is given.
pub unsafe fn report_to(flag: &AtomicBool) {
    FLAG.store(core::ptr::from_ref(flag).cast_mut(), Relaxed);
}

pub(crate) fn report() {
    // SAFETY: see `report_to`.
    if let Some(flag) = unsafe { FLAG.load(Relaxed).as_ref() } {
        flag.store(true, Relaxed);
    }
}

pub fn exit() -> ! {
    report();
    host::exit(RECORDER_FAILED)
}

/// Writes a whole line to standard error.
pub fn say(line: &str) {
    // SAFETY: the call only reads the line.
    let _ = unsafe { host::syscall(libc::SYS_write, [2, line.as_ptr() as u64, line.len() as u64]) };
}
