//! Output replays to the right stream, through whatever copy of a descriptor it was written.

use crate::harness::{Scratch, TTD, repository_path};

fn record(scratch: &Scratch, command: &str) {
    let line = format!("\"$0\" record -o run.ttd -- {command}");
    scratch.command("sh").args(["-c", &line, TTD]).run().success();
}

#[test]
fn every_copy_of_a_stream_is_followed_wherever_the_streams_lead() {
    let scratch = Scratch::new();
    let include = format!("-I{}", repository_path("tests/programs/include").display());
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/copies_streams.c"), &[&include]);
    // Nothing tells another process's `/dev/null` from its stream, so that last copy is left out.
    let places =
        [(">>out 2>>err", 7), (">>both 2>&1", 7), ("2>&1 | cat", 7), (">/dev/null 2>&1", 6)];
    for (redirection, copies) in places {
        record(&scratch, &format!("./copies_streams {redirection}"));
        let replayed = scratch.replay("run.ttd");
        assert_eq!(replayed.stdout, "out\n".repeat(copies), "{redirection}");
        assert_eq!(replayed.stderr, "err\n".repeat(copies), "{redirection}");
    }
}

#[test]
fn a_copy_that_the_shell_made_is_followed_across_execve() {
    let scratch = Scratch::new();
    let inner = "echo out >&5; echo err >&6; echo file >&7";
    record(&scratch, &format!("env sh -c '{inner}' >out 2>err 5>&1 6>&2 7>file"));
    let replayed = scratch.replay("run.ttd");
    assert_eq!((&*replayed.stdout, &*replayed.stderr), ("out\n", "err\n"));
}
