//! Words for how a run or a process ended.

use std::borrow::Cow;

use ttd_trace_format::Ending;

const SIGNALS: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM \
    STKFLT CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";

/// `SIGSEGV`, or `signal 40`.
pub fn signal_name(number: u8) -> String {
    match number.checked_sub(1).and_then(|index| SIGNALS.split(' ').nth(index.into())) {
        Some(name) => format!("SIG{name}"),
        None => format!("signal {number}"),
    }
}

/// A phrase that follows "the run" or "the process".
pub fn describe_ending(ending: Ending) -> Cow<'static, str> {
    match ending {
        Ending::Exited(status) => format!("exited with status {status}").into(),
        Ending::Signalled(number) => format!("was killed by {}", signal_name(number)).into(),
        Ending::Executed => "executed another program".into(),
        Ending::TimedOut => "timed out".into(),
        Ending::Deadlocked => "deadlocked".into(),
        Ending::Stopped => "was stopped".into(),
        Ending::Unsupported => "did something that cannot be recorded".into(),
        Ending::Lost => "was cut short".into(),
    }
}
