//! The one thread of a command that waits for the signals by which a user ends it.

use std::io;

use nix::sys::signal::{SigSet, Signal, raise};

/// Has a thread call `handle` at each of `signals`. Call it before any other thread starts. A child
/// inherits the signals as blocked, unless its command sets a mask.
pub fn on_signals(
    signals: impl IntoIterator<Item = Signal>,
    mut handle: impl FnMut(Signal) + Send + 'static,
) -> io::Result<()> {
    let signals = SigSet::from_iter(signals);
    signals.thread_block()?;
    std::thread::spawn(move || {
        while let Ok(signal) = signals.wait() {
            handle(signal);
        }
    });
    Ok(())
}

/// Those that would end this process now. An ignored one, as under `nohup`, is left out, since it
/// would be delivered once it was blocked.
pub(crate) fn ending_signals() -> impl Iterator<Item = Signal> {
    let ignored = ignored_signals().unwrap_or(0);
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP]
        .into_iter()
        .filter(move |&signal| ignored & (1 << (signal as u32 - 1)) == 0)
}

fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}

pub(crate) fn die_of(signal: Signal) -> ! {
    let _ = SigSet::from(signal).thread_unblock().and_then(|()| raise(signal));
    // The first process of a container does not die of its own signals.
    std::process::exit(128 + signal as i32)
}
