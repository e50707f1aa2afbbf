//! Each kind of change, and the trace that it makes.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;
use serde_json::json;

use super::Subject;

const FIRST_LINE: &str = "5 -3 0.5 first 2 1 1 0 1.5\n";

fn sets<'a>(assignments: &[&'a str]) -> Vec<&'a str> {
    assignments.iter().flat_map(|it| ["--set", it]).collect()
}

#[test]
fn every_kind_of_scalar_is_set() {
    let subject = Subject::recorded("values.c", &[]);
    let all = sets(&[
        "record.low=2",
        "record.high = -60",
        "record.ratio=1/4.0",
        "record.name=other",
        "numbers[1]=numbers[2]*3",
        "pointer=&numbers[2]",
        "color=BLUE",
        "ready=7",
        "real=2",
    ]);
    let expected = "2 -60 0.25 second 9 3 2 1 2\nbig 3\ntwo\nready\nhello\n63\n2.5 8 1 2 3\n";
    assert_eq!(subject.output("@set#1", &all), expected);
    let crashed = subject.tried("@set#1", &["--set", "pointer=0"]);
    assert_eq!((&crashed["ending"], &crashed["status"]), (&json!("signal"), &json!(11)));
    for (text, message) in [
        ("record=1", "has type struct record"),
        ("limit", "expected ="),
        ("limit+1=2", "neither memory nor a register"),
        ("*(int *)8=1", "unreadable memory"),
        ("limit=1/0", "division by zero"),
        ("limt=1", "did you mean limit?"),
    ] {
        subject.expect_refusal("@set#1", &["--set", text], message);
    }
}

#[test]
fn registers_are_set_and_restored_in_optimised_code() {
    let subject = Subject::recorded("values.c", &["-O2"]);
    let output = subject.output("@registers#1", &sets(&["x=2.25", "n=-2"]));
    assert!(output.ends_with("2.5 -4.5 1 2 3\n"), "{output}");
    // The variable is in a register that a function of the C library has saved.
    let in_caller = subject.tried("puts#1", &["--frame", "2", "--set", "kept=100"]);
    assert!(in_caller["stdout"].as_str().unwrap().contains("hello\n300\n"), "{in_caller}");
    let output = subject.output("_IO_file_xsputn#last", &["--set", "sink=1"]);
    assert!(output.starts_with(FIRST_LINE), "{output}");
    let output = subject.output("twice#last", &["--frame", "1", "--return", "-9"]);
    assert!(output.ends_with("hello\n-9\n2.5 6 1 2 3\n"), "{output}");
    subject.expect_refusal("@set#1", &["--set", "color=BLUE"], "cannot be set");
    subject.expect_refusal("next#1", &["--return", "1"], "next is inlined");
}

#[test]
fn a_flip_takes_the_branch_of_the_line_in_the_same_call() {
    let subject = Subject::recorded("values.c", &[]);
    assert!(subject.output("@flip#2", &["--flip"]).contains("\nbig 1\nbig 3\nhello"));
    assert!(subject.output("@flip#4", &["--flip"]).contains("1.5\nhello"));
    assert!(subject.output("@float#1", &["--flip"]).contains("two\n"));
    assert!(subject.output("@recursive#1", &["--flip"]).ends_with(" -3\n"));
    let tried = subject.tried("@both#1", &["--flip"]);
    assert!(tried["stdout"].as_str().unwrap().contains("ready\n"), "{tried}");
    assert_eq!([&tried["changes"][0]["branch"], &tried["changes"][0]["branches"]], [1, 2]);
    let output = subject.output("@flip#1", &["--set", "limit=-1", "--flip"]);
    assert!(output.contains("1.5\nbig 1\nbig 2\nbig 3\n"), "{output}");
    subject.expect_refusal("@set#1", &["--flip"], "has no conditional branch");
}

#[test]
fn a_function_returns_at_once() {
    let subject = Subject::recorded("values.c", &[]);
    assert!(subject.output("twice#1", &["--return", "n+50"]).contains("big 0\nbig 3\n"));
    assert!(subject.output("half#1", &["--return", "7"]).ends_with("\n7 6 1 2 3\n"));
    assert!(subject.output("greet#1", &["--return"]).contains("big 3\n63\n"));
    assert_eq!(subject.tried("main#1", &["--return", "9"])["status"], 9);
    subject.expect_refusal("both#1", &["--return", "1"], "both returns struct pair");
    subject.expect_refusal("greet#1", &["--return", "1"], "returns nothing");
    subject.expect_refusal("twice#1", &["--return"], "returns int, so give a value");
}

#[test]
fn the_changed_run_is_a_trace_like_any_other() {
    let subject = Subject::recorded("values.c", &[]);
    let ttd = |words: &[&str]| subject.scratch.ttd(words).run();
    let report = subject.command("half#1", &["--return", "7", "-o", "out.ttd"]).run().success();
    for piece in [
        "returned 7",
        "exited with status 3",
        "recorded  2.5 6 1 2 3",
        "changed   7 6 1 2 3",
        "Next: ttd diff run.ttd out.ttd",
    ] {
        assert!(report.stdout.contains(piece), "{piece}: {}", report.stdout);
    }
    let mode = subject.scratch.path("out.ttd").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    assert!(subject.scratch.replay("out.ttd").stdout.ends_with("\n7 6 1 2 3\n"));
    assert_eq!(
        ttd(&["diff", "--json", "run.ttd", "out.ttd"]).expect_status(1).json()["same"],
        false
    );
    ttd(&["why", "out.ttd", "failure"]).success();
    ttd(&["pack", "out.ttd", "-o", "packed.ttd"]).success();
    assert!(subject.scratch.replay("packed.ttd").stdout.ends_with("\n7 6 1 2 3\n"));

    ttd(&["try", "out.ttd", "twice#last", "--set", "n=1", "-o", "out.ttd"]).success();
    assert!(subject.scratch.replay("out.ttd").stdout.contains("hello\n23\n"));
    let shown = ttd(&["show", "--json", "out.ttd", "twice#last", "$return"]).success().json();
    assert_eq!(shown["values"]["$return"], "2");
    subject.command("@set#1", &["--set", "pointer=0", "-o", "crash.ttd"]).run().success();
    assert!(ttd(&["why", "crash.ttd", "failure"]).success().stdout.contains("pointer"));
    ttd(&["diff", "crash.ttd", "run.ttd"]).expect_status(1);

    subject.expect_refusal("main#1", &["--return", "0", "-o", "values.c"], "is not a trace");
    assert!(subject.scratch.read("values.c").contains("int main"));
}

#[test]
fn a_run_that_never_ends_is_stopped_or_interrupted() {
    let subject = Subject::recorded("values.c", &[]);
    let tried = subject.tried("main#1", &["--set", "endless=1", "--ticks", "40000000"]);
    assert_eq!((&tried["ending"], &tried["status"]), (&json!("inconclusive"), &json!(null)));
    assert!(tried["reason"].as_str().unwrap().contains("40,000,000 ticks"), "{tried}");
    let words = ["--set", "endless=1", "--ticks", "1000000000000", "-o", "out.ttd"];
    let running = subject.command("main#1", &words).env("TTD_LOG", "info").spawn();
    running.wait_for_stderr("is confined");
    running.signal(Signal::SIGINT);
    assert_eq!(running.wait().signal, Some(Signal::SIGINT as i32));
    assert!(!subject.scratch.path("out.ttd").exists());
}
