//! The supervisor's own signals: those that it was started with, those that it waits for, and the
//! one that it dies of.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Once, OnceLock};
use std::time::Duration;

use nix::sys::signal::{SigSet, Signal};
use nix::unistd::Pid;
use ttd_engine::host;

pub const STOP_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP];
/// All but the last are passed on to the program.
const OTHER_SIGNALS: [Signal; 7] = [
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGVTALRM,
    Signal::SIGPROF,
    Signal::SIGIO,
    Signal::SIGCHLD,
];

/// The seconds from SIGTERM until this process dies of it, whatever it is waiting for.
const LAST_SECONDS: u32 = 9;

/// A SIGTERM from outside the run has been taken off the queue.
static TERMINATED: AtomicBool = AtomicBool::new(false);

fn awaited() -> SigSet {
    STOP_SIGNALS.into_iter().chain(OTHER_SIGNALS).collect()
}

/// The mask and the ignored signals with which this process was started.
pub fn inherited() -> (u64, u64) {
    static INHERITED: OnceLock<(u64, u64)> = OnceLock::new();
    *INHERITED.get_or_init(|| {
        let is_ignored = |signal: &u64| {
            let mut action = [0u64; 4];
            // SAFETY: the call only fills in the kernel's `struct sigaction`.
            let _ = unsafe {
                host::syscall(libc::SYS_rt_sigaction, [*signal, 0, action.as_mut_ptr() as u64, 8])
            };
            action[0] == libc::SIG_IGN as u64
        };
        let mask = host::set_signal_mask(u64::MAX);
        host::set_signal_mask(mask);
        (mask, (1..=64).filter(is_ignored).map(|signal| 1 << (signal - 1)).sum())
    })
}

pub fn block() {
    inherited();
    let _ = (awaited() | Signal::SIGXFSZ | Signal::SIGPIPE).thread_block();
    // If it were ignored, the kernel would throw the program's exit status away.
    // SAFETY: no handler is installed.
    let _ = unsafe { host::set_disposition(libc::SIGCHLD, libc::SIG_DFL, 0) };
}

/// Makes sure that SIGTERM ends this process, even while it waits for a disk, a pipe or a check.
pub fn guard_termination() {
    static STARTED: Once = Once::new();
    let guard = || {
        let mut seconds = 0;
        while seconds < LAST_SECONDS {
            std::thread::sleep(Duration::from_secs(1));
            seconds = if is_terminated() { seconds + 1 } else { 0 };
        }
        die_of(libc::SIGTERM as u8)
    };
    STARTED.call_once(|| _ = std::thread::Builder::new().name("sigterm".into()).spawn(guard));
}

pub fn note_terminated() {
    TERMINATED.store(true, Relaxed);
}

/// Whether this process has been sent SIGTERM, during a run or since.
pub fn is_terminated() -> bool {
    let mut pending = 0u64;
    // SAFETY: the call only fills in the set.
    let _ = unsafe { host::syscall(libc::SYS_rt_sigpending, [&raw mut pending as u64, 8]) };
    TERMINATED.load(Relaxed) || pending & 1 << (libc::SIGTERM - 1) != 0
}

/// The next signal for this process, and the process that sent it, if one did.
pub fn next(limit: Duration) -> Option<(Signal, Option<Pid>)> {
    let limit =
        libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: all zeros is a valid `siginfo_t`, and the call only fills it in.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let signal = Signal::try_from(libc::sigtimedwait(
            awaited().as_ref(),
            &raw mut info,
            &raw const limit,
        ))
        .ok()?;
        Some((signal, (info.si_code <= 0).then(|| Pid::from_raw(info.si_pid()))))
    }
}

/// Ends this process by `signal`, with no core.
pub fn die_of(signal: u8) -> ! {
    crate::runtime::die_of(signal.into());
    // The first process of a container does not die of its own signals.
    host::exit(128 + i32::from(signal))
}
