//! The failure is the first fault, and not the handler or the second panic that reports it.

use serde_json::Value;

use super::ask;
use crate::harness::{Scratch, marker_line};

#[test]
fn a_crash_is_seen_through_its_handler() {
    let scratch = Scratch::new();
    let source = scratch.copy_in("tests/e2e/show/reported_crash.c");
    scratch.compile_as("program", &source, &[]);
    let [failure, cause] = ["failure", "cause"].map(|marker| marker_line(&source, marker));
    for (way, then) in [
        ("raise", ""),
        ("raise unblocked", ""),
        ("return", ""),
        ("jump", ""),
        ("crash unblocked", ""),
        ("abort", "was killed by SIGABRT"),
        ("kill", ""),
        ("exec", "executed another program"),
        ("thread", "exited with status 4"),
        ("hang", "timed out"),
        ("loop", "timed out"),
        ("exit unblocked", "exited with status 3"),
    ] {
        let limit = if then == "timed out" { "1" } else { "100" };
        let record = scratch.ttd(&["record", "-o", "run.ttd", "--timeout", limit, "./program"]);
        record.args(way.split(' ')).run();
        let (shown, why) = (ask(&scratch, "show", &[]), ask(&scratch, "why", &[]));
        let text = shown["failure"]["text"].as_str().unwrap();
        assert!(text.starts_with("crashed with SIGSEGV at address 0x8"), "{way}: {text}");
        assert!(text.ends_with(then), "{way}: {text}");
        assert_eq!((&shown["line"], &shown["frame"]), (&failure.into(), &0.into()), "{way}");
        assert_eq!(why["chain"][0]["line"], cause, "{way}: {why:#}");
    }
    scratch.record("pass.ttd", &["./program", "pass", "unblocked"]).run().success();
    let diff = scratch.ttd(&["diff", "--json", "run.ttd", "pass.ttd"]).run().json();
    assert_eq!([&diff["failure"]["line"], &diff["last_divergence"]["line"]], [failure, cause]);
}

const PANICS: [(&str, Option<&str>); 11] = [
    ("caller", Some("required")),
    ("merged", Some("shared")),
    ("hook", Some("unseen 2")),
    ("owned", Some("\x1b[2J2")),
    ("number", None),
    ("nested", Some("outer")),
    ("drop", Some("first")),
    ("foreign", Some("only 2")),
    ("join", Some("worker 2")),
    ("poison", Some("held")),
    ("equal", Some("assertion `left == right` failed\n  left: 2\n right: 3")),
];

fn check_panics(flags: &[&str], panics: &[(&str, Option<&str>)]) -> Scratch {
    let scratch = Scratch::new();
    let source = scratch.copy_in("tests/e2e/show/panics.rs");
    scratch.compile("panics.rs", flags);
    for &(way, message) in panics {
        scratch.record("run.ttd", &["./panics", way]).env_remove("RUST_BACKTRACE").run();
        let shown = ask(&scratch, "show", &[]);
        assert_eq!(shown["failure"]["kind"], "panic", "{way}");
        assert_eq!(shown["failure"]["message"], Value::from(message), "{way}");
        assert_eq!(shown["line"], marker_line(&source, way), "{way}");
        assert_eq!(shown["function"] == "panics::pick", way == "merged", "{way}");
        assert!(!shown["failure"]["text"].as_str().unwrap().contains(char::is_control), "{way}");
    }
    scratch
}

#[test]
fn a_panic_has_its_message_and_its_line_in_every_command() {
    let scratch = check_panics(&[], &PANICS);
    scratch.record("pass.ttd", &["./panics", "equal", "3"]).run().success();
    let place = format!("panics.rs:{}", marker_line(scratch.path("panics.rs"), "equal"));
    for words in ["show run.ttd", "why run.ttd", "diff run.ttd pass.ttd"] {
        let outcome = scratch.ttd(&Vec::from_iter(words.split(' '))).run().expect_stdout(&place);
        outcome.expect_stdout("panicked: assertion `left == right` failed; left: 2; right: 3");
    }

    scratch.record("run.ttd", &["./panics", "overflow"]).run().expect_stderr("overflowed");
    let shown = ask(&scratch, "show", &[]);
    assert!(shown["failure"]["text"].as_str().unwrap().starts_with("crashed with SIGSEGV"));
    assert_eq!(shown["line"], marker_line(scratch.path("panics.rs"), "overflow"));
}

#[test]
fn a_panic_is_read_from_an_optimised_program_that_aborts() {
    check_panics(&["-Copt-level=s", "-Cpanic=abort"], &PANICS[..4]);
}

#[test]
fn a_panic_that_the_program_recovered_from_is_not_the_failure() {
    check_panics(
        &[],
        &["recovering", "late_join", "resume", "channel"].map(|it| (it, Some("real"))),
    );
}
