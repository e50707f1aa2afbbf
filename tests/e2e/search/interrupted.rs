//! A search that is cut short leaves no file and no process.

use std::fs;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use super::build;
use crate::harness::{Scratch, wait_until};

const SLEEPER: &str = r#"void goal(void) {}
    int main(void) {
        dprintf(1, "%d\n", getpid());
        for (;;) pause();
    }"#;

/// The process id that the first run has printed.
fn sleeper(scratch: &Scratch) -> Option<Pid> {
    let folder = scratch.path("temporary").read_dir().ok()?.next()?.ok()?.path();
    let output = fs::read_to_string(folder.join("0/stdout")).ok()?;
    output.strip_suffix('\n')?.parse().ok().map(Pid::from_raw)
}

#[test]
fn a_signal_removes_the_scratch_folder_and_ends_the_program() {
    let scratch = Scratch::new();
    build(&scratch, "sleeper", SLEEPER, &[]);
    fs::create_dir(scratch.path("temporary")).unwrap();
    // A terminal signals the whole group, and `kill` only ttd.
    for (words, signal, is_for_group) in [
        ("reach goal --timeout 600 -o found -- ./sleeper a", Signal::SIGINT, true),
        ("explain --new ./sleeper --timeout 600 -o found -- a", Signal::SIGTERM, false),
    ] {
        let command = scratch.ttd(&[]).args(words.split(' '));
        let running = command.env("TMPDIR", scratch.path("temporary")).spawn();
        wait_until("the program runs", || sleeper(&scratch).is_some());
        let status = format!("/proc/{}/status", sleeper(&scratch).unwrap());
        match is_for_group {
            true => killpg(running.pid(), signal).unwrap(),
            false => kill(running.pid(), signal).unwrap(),
        }
        let outcome = running.wait().expect_status(128 + signal as i32);
        assert_eq!(scratch.path("temporary").read_dir().unwrap().count(), 0, "{outcome}");
        wait_until("the program ends", || {
            fs::read_to_string(&status).ok().is_none_or(|it| it.contains("zombie"))
        });
    }
}
