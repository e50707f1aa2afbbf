//! Ends a process whose recording cannot go on, and cannot log why. The supervisor is told, so that
//! `ttd` does not exit as if all had been stored.

use std::fmt::Display;
use std::os::fd::RawFd;
use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering::Relaxed};

use ttd_engine::host;

use super::RECORDER_FAILED;
use crate::link::{self, Message, SharedState};

static FLAG: AtomicPtr<AtomicBool> = AtomicPtr::new(std::ptr::null_mut());

/// The shared state must stay mapped until another is given.
pub fn report_to(shared_state: &SharedState) {
    FLAG.store(std::ptr::from_ref(&shared_state.has_failed).cast_mut(), Relaxed);
}

/// Safe in a signal handler, and without the baton.
pub fn report() {
    // SAFETY: see `report_to`.
    if let Some(flag) = unsafe { FLAG.load(Relaxed).as_ref() } {
        flag.store(true, Relaxed);
    }
}

pub fn exit() -> ! {
    report();
    host::exit(RECORDER_FAILED)
}

/// Writes a whole line to standard error. Safe in a signal handler, and without the baton.
pub fn say(line: &str) {
    // SAFETY: the call only reads the line.
    let _ = unsafe { host::syscall(libc::SYS_write, [2, line.as_ptr() as u64, line.len() as u64]) };
}

pub fn fail(message: impl Display) -> ! {
    say(&format!("ttd: {message}\n"));
    exit()
}

/// As [`fail`], before there is a shared state to report to.
pub fn fail_to_start(socket: RawFd, message: impl Display) -> ! {
    let _ = link::send(socket, &Message::Failed, &[]);
    fail(message)
}
