//! `failure` lands on the line of the user's code that failed. Each file in `failures` marks that
//! line, and names the kind of failure on its first.

use super::ask;
use crate::harness::{Scratch, marker_line, repository_path};

fn check_each(extension: &str, flags: &[&str]) {
    let files = repository_path("tests/e2e/show/failures").read_dir().unwrap();
    let sources = files.map(|file| file.unwrap().path());
    let sources: Vec<_> = sources.filter(|path| path.extension().unwrap() == extension).collect();
    assert!(!sources.is_empty());
    for source in sources {
        let scratch = Scratch::new();
        scratch.compile_as("program", &source, flags);
        scratch.record("run.ttd", &["./program"]).env_remove("RUST_BACKTRACE").run();
        let shown = ask(&scratch, "show", &["failure"]);
        let text = std::fs::read_to_string(&source).unwrap();
        let context = format!("{} {flags:?}", source.display());
        assert_eq!(shown["file"].as_str(), source.to_str(), "{context}");
        assert_eq!(shown["line"], marker_line(&source, "failure"), "{context}");
        assert_eq!(shown["failure"]["kind"], text.lines().next().unwrap()[3..], "{context}");
        let again = ask(&scratch, "show", &[shown["position"].as_str().unwrap()]);
        assert_eq!(again["stack"], shown["stack"], "{context}");
    }
}

#[test]
fn in_c() {
    check_each("c", &["-O0"]);
}

#[test]
fn in_cpp() {
    check_each("cc", &["-O0"]);
    check_each("cc", &["-O2"]);
}

#[test]
fn in_rust() {
    check_each("rs", &[]);
}

#[test]
fn under_the_rust_test_harness() {
    let scratch = Scratch::new();
    let source = scratch.copy_in("tests/e2e/show/under_harness.rs");
    scratch.compile(&source, &["--test"]);
    scratch
        .record("run.ttd", &["./under_harness", "--test-threads=1"])
        .env_remove("RUST_BACKTRACE")
        .run()
        .expect_status(101);
    let shown = ask(&scratch, "show", &["failure"]);
    assert_eq!(shown["line"], marker_line(&source, "failure"));
    assert_eq!(shown["locals"]["doubled"], "[1, 4]");
}

#[test]
fn a_deadlock_shows_every_thread() {
    let scratch = Scratch::new();
    let source = scratch.copy_in("tests/e2e/show/deadlock.c");
    scratch.compile(&source, &[]);
    scratch.record("run.ttd", &["./deadlock"]).run();
    let text = scratch.ttd(&["show", "run.ttd", "failure"]).run().success().stdout;
    assert_eq!(text.matches("waiting in futex").count(), 2, "{text}");
    for (thread, marker) in [("1", "first"), ("2", "second")] {
        let line = marker_line(&source, marker);
        assert!(text.contains(&format!("deadlock.c:{line}")), "{text}");
        assert_eq!(ask(&scratch, "show", &["failure", "--thread", thread])["line"], line);
    }
}
