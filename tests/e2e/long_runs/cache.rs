//! The cache gives a trace that has no states the same speed, and never changes an answer.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::{answer, states_in, with_long_loop};
use crate::harness::Scratch;

/// Its threads take turns, and what it computes is all over its memory.
const BUSY: &str = "
    #include <pthread.h>
    #include <time.h>
    unsigned long table[1 << 16], sum;
    void *idle(void *unused) { pause(); }
    int main(void) {
        pthread_t other;
        pthread_create(&other, 0, idle, 0);
        while (clock() < 3 * CLOCKS_PER_SEC)
            for (int step = 0; step < 1000000; step++)
                sum += table[(sum * 40503 + step) % (1 << 16)] += step;
        abort();
    }";

fn cached(scratch: &Scratch, extension: &str) -> Vec<PathBuf> {
    let folders = scratch.path("cache/ttd/replays").read_dir().into_iter().flatten();
    let files = folders.flat_map(|folder| folder.unwrap().path().read_dir().unwrap());
    files
        .map(|file| file.unwrap().path())
        .filter(|it| it.extension().unwrap() == extension)
        .collect()
}

#[test]
fn states_are_cached_privately_and_a_spoilt_one_changes_nothing() {
    let scratch = Scratch::new();
    scratch.compile(
        scratch.write("busy.c", BUSY),
        &["-O0", "-w", "-include", "stdlib.h", "-include", "unistd.h"],
    );
    scratch.ttd(&["record", "--budget", "0", "-o", "run.ttd", "./busy"]).run();
    let show = |flags: &[&str]| {
        answer(&scratch, &[&["show", "run.ttd", "failure", "sum", "table[9]"], flags].concat())
    };
    let replayed = show(&[]);
    let states = cached(&scratch, "state");
    assert!(!states.is_empty());
    let mode = scratch.path("cache/ttd/replays").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o700);

    let resumed = scratch.ttd(&["show", "--json", "run.ttd", "failure", "sum", "table[9]"]);
    let resumed =
        resumed.env("XDG_CACHE_HOME", scratch.path("cache")).env("TTD_LOG", "debug").run();
    assert_eq!(resumed.expect_stderr("from the cached state at").json(), replayed);

    for state in states {
        let mut bytes = std::fs::read(&state).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        std::fs::write(state, bytes).unwrap();
    }
    // Nothing fits in this limit, so the spoilt states are not replaced.
    assert_eq!(show(&["--cache-limit", "1K"]), replayed);
    assert_eq!(cached(&scratch, "state"), Vec::<PathBuf>::new());
}

#[test]
fn a_large_program_is_unpacked_once_and_checked_each_time() {
    let scratch = Scratch::new();
    let source = "char table[70 << 20] = {[60 << 20] = 42}; int main(void) { return 1; }";
    scratch.compile(scratch.write("large.c", source), &[]);
    scratch.record("run.ttd", &["./large"]).run().expect_status(1);
    let show = || answer(&scratch, &["show", "run.ttd", "failure", "table[60 << 20] + 0"]);
    let first = show();
    assert_eq!(first["values"]["table[60 << 20] + 0"], "42");
    let [unpacked] = &cached(&scratch, "file")[..] else { panic!("there should be one") };
    let mut bytes = std::fs::read(unpacked).unwrap();
    assert!(bytes == std::fs::read(scratch.path("large")).unwrap());
    bytes[1 << 20..].iter_mut().filter(|byte| **byte == 42).take(1).for_each(|byte| *byte = 7);
    std::fs::write(unpacked, bytes).unwrap();
    assert_eq!(show(), first);
}

/// Each stretch that a command replays leaves a footprint.
#[test]
fn the_failure_of_a_long_run_is_found_without_replaying_it() {
    let scratch = with_long_loop();
    scratch.ttd(&["record", "--checksum", "-o", "run.ttd", "./long_loop", "8", "50"]).run();
    assert!(states_in(&scratch, "run.ttd").len() > 10);
    assert_eq!(answer(&scratch, &["show", "run.ttd", "failure"])["function"], "main");
    assert!(cached(&scratch, "footprint").len() <= 1);
}
