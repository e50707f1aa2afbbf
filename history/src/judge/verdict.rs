//! Telling a crash from a wrong answer.
//!
//! A test is often a pipeline or a script, whose status hides how the program in it died. So what
//! shells, make, sanitizers and language runtimes print about a death counts too.

use nix::sys::signal::Signal;
use ttd_children::reaper::Finished;

use crate::results::{FaultKind, TestOutcome};

const DEATHS: [(Signal, &str); 8] = [
    (Signal::SIGSEGV, "Segmentation fault"),
    (Signal::SIGABRT, "Aborted"),
    (Signal::SIGBUS, "Bus error"),
    (Signal::SIGFPE, "Floating point exception"),
    (Signal::SIGILL, "Illegal instruction"),
    (Signal::SIGTRAP, "Trace/breakpoint trap"),
    (Signal::SIGSYS, "Bad system call"),
    (Signal::SIGKILL, "Killed"),
];

const REPORTS: [&str; 7] = [
    "SUMMARY: AddressSanitizer",
    "Sanitizer: ",
    ": runtime error: ",
    "*** stack smashing detected",
    "*** buffer overflow detected",
    "terminate called",
    "has overflowed its stack",
];

/// The outcome, and a few words on it. `source` gives a line of one of the project's files.
pub fn verdict(
    finished: &Finished,
    source: impl Fn(&str, u32) -> Option<String>,
) -> (TestOutcome, String) {
    let fail = |kind, detail: &str| {
        let detail = detail.trim();
        (TestOutcome::Fail(kind), detail[..detail.floor_char_boundary(160)].to_owned())
    };
    let output = &finished.output;
    let status = match finished.status {
        Some(0) => return (TestOutcome::Pass, String::new()),
        Some(status) => status,
        None => return fail(FaultKind::Timeout, ""),
    };
    let report = REPORTS.iter().find_map(|mark| output.lines().find(|line| line.contains(mark)));
    if let Some(line) = report {
        return fail(FaultKind::Crash, line.trim_start_matches("SUMMARY: "));
    }
    let died = |&&(signal, words): &&(Signal, &str)| {
        status == 128 + signal as i32 || finished.streams[1].lines().any(|line| tells(line, words))
    };
    if let Some((_, words)) = DEATHS.iter().find(died) {
        return fail(FaultKind::Crash, words);
    }
    match panic(output, source) {
        Some((kind, message)) => fail(kind, &message),
        None => fail(FaultKind::WrongAnswer, &complaint(output, status)),
    }
}

/// dash prints the words alone, bash after a process id, and make after the rule.
fn tells(line: &str, words: &str) -> bool {
    let Some((before, after)) = line.split_once(words) else { return false };
    let is_alone = after.is_empty() || after.starts_with(" (core dumped)");
    let is_bash =
        before.trim_end().ends_with(|c: char| c.is_ascii_digit()) && before.contains(": ");
    is_alone && (before.is_empty() || before.contains("*** [")) || is_bash
}

/// A Rust panic is a wrong answer if an assertion raised it, and otherwise a crash.
fn panic(
    output: &str,
    source: impl Fn(&str, u32) -> Option<String>,
) -> Option<(FaultKind, String)> {
    let mut lines = output.lines();
    let (_, place) = lines.find_map(|line| line.split_once(" panicked at "))?;
    let mut message = lines.next().unwrap_or_default().to_owned();
    for value in
        lines.take_while(|line| line.starts_with("  left: ") || line.starts_with(" right: "))
    {
        message += &format!(", {}", value.trim());
    }
    let mut parts = place.split(':');
    let (file, line, column) = (parts.next()?, parts.next()?.parse().ok()?, parts.next()?);
    let column = column.parse::<usize>().ok()?.saturating_sub(1);
    let code: String = source(file, line).unwrap_or_default().chars().skip(column).collect();
    let is_assertion = message.starts_with("assertion")
        || code.split_once('!').is_some_and(|(name, _)| name.contains("assert"));
    Some((if is_assertion { FaultKind::WrongAnswer } else { FaultKind::Crash }, message))
}

/// The last thing that the test said, or else its status.
fn complaint(output: &str, status: i32) -> String {
    let is_runners = |line: &str| line.starts_with("make") || line.starts_with("test result:");
    let last = output.lines().rev().find(|line| !line.trim().is_empty() && !is_runners(line));
    last.map_or_else(|| format!("exit status {status}"), String::from)
}

#[cfg(test)]
mod tests {
    use FaultKind::{Crash, WrongAnswer};

    use super::*;

    #[test]
    fn a_death_is_seen_through_scripts() {
        let panicked =
            |line, what| format!("thread 't' (7) panicked at src/a.rs:{line}:5:\n{what}");
        for (status, printed, expected) in [
            (139, "".into(), Crash),
            (255, "".into(), WrongAnswer),
            (1, "Segmentation fault\n".into(), Crash),
            (1, "./t.sh: line 3:  4411 Aborted                 ./a\n".into(), Crash),
            (2, "make: *** [Makefile:5: check] Floating point exception\n".into(), Crash),
            (1, "==7==ERROR: AddressSanitizer: heap-buffer-overflow\n".into(), Crash),
            (1, "Aborted the transfer: 3 is not 4\n".into(), WrongAnswer),
            (101, panicked(1, "index out of bounds"), Crash),
            (101, panicked(2, "the list is not sorted"), WrongAnswer),
        ] {
            let streams = [String::new(), printed.clone()];
            let finished = Finished { status: Some(status), streams, output: printed };
            let code = ["    v[3]", "    assert!(v.is_sorted(), \"the list is not sorted\");"];
            let (outcome, _) = verdict(&finished, |_, line| Some(code[line as usize - 1].into()));
            assert_eq!(outcome, TestOutcome::Fail(expected), "{}", finished.output);
        }
    }
}
