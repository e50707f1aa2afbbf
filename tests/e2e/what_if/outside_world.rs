//! What the sandbox answers a changed run with, and what it cannot.

use super::Subject;

fn record_part(subject: &Subject, part: &str) {
    subject.scratch.write("letters", "abcdefghijklmnopqrstuvwxyz");
    subject.scratch.record("run.ttd", &["./program", part]).stdin("hello\n").run().success();
    subject.scratch.remove("letters");
}

#[test]
fn clocks_random_bytes_files_input_threads_and_memory_are_answered() {
    let subject = Subject::build("world.c", &[]);
    for (part, change, expected) in [
        ("clocks", 1, "slept 100\nwaited 1 50\n"),
        ("randomness", 1, "24 1\n"),
        ("reading", 1, "xyefgabc 3\n"),
        ("writing", 1, "value 1 and more\n"),
        ("writing", 2, "value 2 and more\n"),
        ("input", 1, "hello\n3\n"),
        ("threads", 4, "total 15\n"),
        ("sleepers", 1, "first 10 20 30 "),
        ("memory", 100, "7 0\n"),
    ] {
        record_part(&subject, part);
        let set = format!("change={change}");
        assert_eq!(subject.output("main#1", &["--set", &set]), expected, "{part}");
    }
    record_part(&subject, "own_data");
    for when in ["start", "main#1", "@piped#1"] {
        assert_eq!(subject.output(when, &["--set", "change=2"]), "axyz one2 two2 2\n", "{when}");
    }
    assert_eq!(subject.scratch.read("old"), "value 0 and more");
    assert!(!subject.scratch.path("new").exists());
}

#[test]
fn a_change_is_made_in_a_thread_a_child_a_parent_and_a_handler() {
    let subject = Subject::build("world.c", &[]);
    record_part(&subject, "threads");
    assert_eq!(subject.output("@in_thread#1", &["--set", "own=40"]), "total 40\n");
    record_part(&subject, "signals");
    assert_eq!(subject.output("@in_handler#1", &["--set", "number=3"]), "handled 3\n");
    record_part(&subject, "child");
    let words = ["--process", "2", "--set", "status=6", "-o", "out.ttd"];
    let tried = subject.tried("@in_child#1", &words);
    assert_eq!(
        (tried["stdout"].as_str(), &tried["status"]),
        (Some("before\nchild 6\n"), &6.into())
    );
    assert_eq!(subject.scratch.replay("out.ttd").stdout, "before\nchild 6\n");
    let output = subject.output("@in_parent#1", &["--process", "1", "--set", "status=512"]);
    assert_eq!(output, "before\nchild 1\nparent 2\n");

    let script = "echo shell; /bin/echo sibling; ./program signals; /bin/echo later";
    subject.scratch.record("run.ttd", &["sh", "-c", script]).run().success();
    let tried = subject.tried("@in_handler#1", &["--set", "number=3", "-o", "out.ttd"]);
    assert_eq!(tried["stdout"], "shell\nsibling\nhandled 3\n");
    let shown = subject.scratch.ttd(&["show", "--json", "out.ttd", "end", "total"]).run();
    assert_eq!(shown.success().json()["values"]["total"], "3");
}

#[test]
fn what_the_record_lacks_is_inconclusive() {
    let subject = Subject::build("world.c", &[]);
    record_part(&subject, "lacking");
    let reasons = ["did not open", "did not read", "another process", "deadlock", "signal handler"];
    for (change, reason) in (1..).zip(reasons) {
        let tried = subject.tried("main#1", &["--set", &format!("change={change}")]);
        assert_eq!(tried["ending"], "inconclusive", "{tried}");
        assert!(tried["reason"].as_str().unwrap().contains(reason), "{tried}");
    }
}

#[test]
fn rust_starts_threads_and_its_own_checks_are_not_flipped() {
    let subject = Subject::recorded("workers.rs", &[]);
    assert_eq!(subject.output("@start#1", &["--set", "count=3"]), "30 true true false\n");
    assert_eq!(subject.output("is_wanted#1", &["--return", "true"]), "0 true false true\n");
    assert_eq!(subject.output("@checked#1", &["--flip"]), "0 true false false\nmany\n");
}
