//! Clearing up when a signal ends a command, which runs no destructors.

use nix::sys::signal::{SigSet, Signal, raise};
use ttd_children::Cleanup;

/// When the user ends this process, whatever was given to the [`Cleanup`] goes, and then the process
/// dies of the signal. Call it before any thread starts, and start children by
/// [`ttd_recorder::with_inherited_signals`].
pub fn clean_up_on_interruption() -> anyhow::Result<Cleanup> {
    // A blocked signal is delivered even if it is ignored, as under `nohup`.
    let ignored = ignored_signals().unwrap_or(0);
    let signals: SigSet = [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP]
        .into_iter()
        .filter(|&signal| ignored & (1 << (signal as u32 - 1)) == 0)
        .collect();
    signals.thread_block()?;
    let cleanup = Cleanup::default();
    let shared = cleanup.clone();
    std::thread::spawn(move || {
        let Ok(signal) = signals.wait() else { return };
        shared.abandon();
        crate::progress::hide_without_waiting();
        let _ = signals.thread_unblock().and_then(|()| raise(signal));
        // The first process of a container does not die of its own signals.
        std::process::exit(128 + signal as i32);
    });
    Ok(cleanup)
}

fn ignored_signals() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"))?;
    u64::from_str_radix(mask.trim(), 16).ok()
}
