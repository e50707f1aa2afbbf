//! Bad input gets one line that names it, the documented exit status, and no trace.

use std::fs;

use crate::harness::{Outcome, Scratch};

const TROUBLE: i32 = 2;
const CANNOT_RECORD: i32 = 125;
const CANNOT_EXECUTE: i32 = 126;
const NOT_FOUND: i32 = 127;

#[track_caller]
fn expect_one_line(outcome: Outcome, status: i32, words: &[&str]) {
    let outcome = outcome.expect_status(status);
    let is_one_line = outcome.notices().len() == 1 && outcome.program_stderr().is_empty();
    assert!(is_one_line && outcome.stdout.is_empty(), "expected one line from ttd: {outcome}");
    for word in words {
        assert!(outcome.stderr.contains(word), "the message should say {word:?}: {outcome}");
    }
}

#[track_caller]
fn expect_refusal(scratch: &Scratch, program: &str, status: i32, words: &[&str]) {
    let count_files = || fs::read_dir(scratch.root()).unwrap().count();
    let before = count_files();
    expect_one_line(scratch.record("run.ttd", &[program]).run(), status, words);
    assert_eq!(count_files(), before, "a refused recording left a file behind");
}

/// The bytes of a real executable.
fn executable(scratch: &Scratch, flags: &[&str]) -> Vec<u8> {
    scratch.write("real.c", "int main(void) { return 0; }\n");
    fs::read(scratch.compile("real.c", flags)).unwrap()
}

#[test]
fn missing_program() {
    let scratch = Scratch::new();
    expect_refusal(&scratch, "./absent", NOT_FOUND, &["./absent"]);
    expect_refusal(&scratch, "not-on-the-path", NOT_FOUND, &["not-on-the-path"]);
}

#[test]
fn program_that_cannot_be_executed() {
    let scratch = Scratch::new();
    scratch.write("folder/plain", "#!/bin/sh\n");
    expect_refusal(&scratch, "./folder/plain", CANNOT_EXECUTE, &["./folder/plain", "chmod"]);
    expect_refusal(&scratch, "./folder", CANNOT_EXECUTE, &["./folder"]);
}

#[test]
fn missing_interpreter() {
    let scratch = Scratch::new();
    scratch.write_executable("script", "#!/no/such/shell\n");
    expect_refusal(&scratch, "./script", NOT_FOUND, &["/no/such/shell"]);
    executable(&scratch, &["-Wl,--dynamic-linker=/no/such/loader"]);
    expect_refusal(&scratch, "./real", NOT_FOUND, &["/no/such/loader"]);
}

#[test]
fn thirty_two_bit_program() {
    let scratch = Scratch::new();
    scratch.write("old.c", "void _start(void) { __builtin_trap(); }\n");
    scratch.compile("old.c", &["-m32", "-static", "-nostdlib"]);
    expect_refusal(&scratch, "./old", CANNOT_EXECUTE, &["./old", "32-bit"]);
}

#[test]
fn program_for_another_processor() {
    const MACHINE_OFFSET: usize = 18;
    const AARCH64: u8 = 183;
    let scratch = Scratch::new();
    let mut bytes = executable(&scratch, &[]);
    bytes[MACHINE_OFFSET] = AARCH64;
    scratch.write_executable("foreign", bytes);
    expect_refusal(&scratch, "./foreign", CANNOT_EXECUTE, &["./foreign", "x86-64"]);
}

#[test]
fn truncated_program() {
    let scratch = Scratch::new();
    let bytes = executable(&scratch, &[]);
    for length in [5, 64, 100] {
        scratch.write_executable("cut", &bytes[..length]);
        expect_refusal(&scratch, "./cut", CANNOT_EXECUTE, &["./cut"]);
    }
}

#[test]
fn unwritable_output_stops_the_program_from_running() {
    let scratch = Scratch::new();
    scratch.write("file", "");
    for output in ["absent/run.ttd", "file/run.ttd"] {
        expect_one_line(scratch.record(output, &["touch", "ran"]).run(), CANNOT_RECORD, &[output]);
        assert!(!scratch.path("ran").exists());
    }
}

#[test]
fn file_that_is_no_trace() {
    let scratch = Scratch::new();
    scratch.write("empty.ttd", "");
    scratch.write("text.ttd", "This is not a trace.\n".repeat(100));
    executable(&scratch, &[]);
    for command in ["info", "events", "replay"] {
        for file in ["absent.ttd", "empty.ttd", "text.ttd", "real"] {
            expect_one_line(scratch.ttd(&[command, file]).run(), TROUBLE, &[file]);
        }
    }
}

#[test]
fn run_that_the_trace_lacks() {
    let scratch = Scratch::new();
    scratch.record("run.ttd", &["true"]).run().success();
    expect_one_line(scratch.ttd(&["replay", "run.ttd:2"]).run(), TROUBLE, &["run.ttd"]);
}

/// Damage may go unnoticed only where it does not matter.
#[test]
fn damaged_trace_never_replays_wrongly() {
    const PLACES: usize = 16;
    let scratch = Scratch::new();
    let recorded = scratch.record("run.ttd", &["date", "+%N"]).run().success();
    let whole = fs::read(scratch.path("run.ttd")).unwrap();
    let mut noticed = 0;
    for at in (0..PLACES).map(|place| place * whole.len() / PLACES) {
        let mut flipped = whole.clone();
        flipped[at] ^= 0x10;
        for damaged in [&flipped[..], &whole[..at]] {
            scratch.write("damaged.ttd", damaged);
            let replayed = scratch.ttd(&["replay", "damaged.ttd"]).run();
            assert!((0..=TROUBLE).contains(&replayed.status), "damage at {at}: {replayed}");
            assert!(recorded.stdout.starts_with(&replayed.stdout), "damage at {at}: {replayed}");
            if replayed.notices().is_empty() {
                replayed.success().expect_output_of(&recorded);
            } else {
                noticed += 1;
            }
        }
    }
    assert!(noticed >= PLACES, "only {noticed} kinds of damage were noticed");
}
