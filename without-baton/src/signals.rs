//! Sets of signals, and sending one.
#![allow(unsafe_code)]

use ttd_engine::FAULT_SIGNALS;
use ttd_engine::host::{self, Errno};

use crate::{Disposition, set_disposition};

/// The kernel's `siginfo_t`.
pub type Info = [u8; 128];

#[inline]
pub const fn bit(signal: i32) -> u64 {
    1 << (signal - 1)
}

pub const fn set_of<const N: usize>(signals: [i32; N]) -> u64 {
    let (mut set, mut index) = (0, 0);
    while index < N {
        set |= bit(signals[index]);
        index += 1;
    }
    set
}

/// Never really blocked or ignored: the engine needs them.
pub const FAULTS: u64 = set_of(FAULT_SIGNALS);

#[derive(Clone, Copy)]
pub enum Recipient {
    /// As `kill` takes it: an id that is not positive names a group.
    Process(i32),
    Thread(i32),
    ThreadOfProcess {
        process: i32,
        thread: i32,
    },
}

#[inline]
pub fn send(recipient: Recipient, signal: i32) -> Result<u64, Errno> {
    let (number, arguments) = match recipient {
        Recipient::Process(process) => (libc::SYS_kill, [process, signal, 0]),
        Recipient::Thread(thread) => (libc::SYS_tkill, [thread, signal, 0]),
        Recipient::ThreadOfProcess { process, thread } => {
            (libc::SYS_tgkill, [process, thread, signal])
        }
    };
    // SAFETY: these calls touch no memory.
    unsafe { host::syscall(number, arguments.map(|argument| argument as u64)) }
}

pub fn send_to_self(signal: i32) {
    // SAFETY: these calls touch no memory.
    let id = |call| unsafe { host::syscall(call, []) }.unwrap_or(0) as i32;
    let [process, thread] = [libc::SYS_getpid, libc::SYS_gettid].map(id);
    let _ = send(Recipient::ThreadOfProcess { process, thread }, signal);
}

/// Lets the parent see the same status as it would natively.
pub fn die_of(signal: i32) {
    // A core dump would be of the runtime, and the trace is the better one.
    let none = [0u64; 2];
    // SAFETY: the first call only reads a `struct rlimit`, and the second touches no memory.
    unsafe {
        let limit = [0, libc::RLIMIT_CORE.into(), none.as_ptr() as u64];
        let _ = host::syscall(libc::SYS_prlimit64, limit);
        // The limit does not bind a core that is piped to a program.
        let _ = host::syscall(libc::SYS_prctl, [libc::PR_SET_DUMPABLE as u64, 0]);
    }
    set_disposition(signal, Disposition::Default, 0);
    host::set_signal_mask(!bit(signal));
    send_to_self(signal);
}
