//! A command that is no runner, and what is left after an interruption.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::*;

#[test]
fn any_other_command_is_one_test_with_its_standard_input() {
    let scratch = Scratch::new();
    let main = r#"#include <assert.h>
        #include <stdio.h>
        int main(void) {
            int count = 0;
            scanf("%d", &count);
            assert(count != 10 || price(count, 50) == 400); // @check
        }"#;
    scratch.write("price.c", [C_PRICE, main].concat());
    scratch.compile("price.c", &[]);
    let report =
        test(&scratch, &["--json"], &["./price"]).stdin("10").run().expect_status(1).json();
    assert_eq!(verdicts(&report), ["price=fail"]);
    assert_at(&report["failures"][0]["failure"], &scratch, "price.c", "check");
    assert_has(&report["failures"][0]["suspects"], &["the run passes if `>` here is `>=`"]);
    assert_has(&report["notes"], &["taken as one test"]);
    let passed = test(&scratch, &[], &["./price"]).stdin("9").run().success();
    assert_eq!((&*passed.stdout, &*passed.stderr), ("", ""));
}

#[test]
fn a_file_that_is_not_a_trace_is_not_replaced() {
    let scratch = Scratch::new();
    scratch.write("tests.ttd", "notes");
    test(&scratch, &[], &["false"]).run().expect_status(1).expect_stdout("is not a trace");
    assert_eq!(scratch.read("tests.ttd"), "notes");
}

#[test]
fn an_interruption_leaves_no_process_and_no_folder() {
    let scratch = Scratch::new();
    std::fs::create_dir(scratch.path("tmp")).unwrap();
    // It fails at first, and then waits while it is recorded.
    let script = "[ -e again ] || { : >again; exit 1; }; setsid sleep 100 & echo $! >id.new; mv id.new id; wait";
    for has_failed in [true, false] {
        let running =
            test(&scratch, &[], &["sh", "-c", script]).env("TMPDIR", scratch.path("tmp")).spawn();
        crate::harness::wait_until("the daemon starts", || scratch.path("id").exists());
        running.signal(Signal::SIGINT);
        assert_eq!(
            running.wait().signal,
            Some(Signal::SIGINT as i32),
            "while recording: {has_failed}"
        );
        assert!(kill(Pid::from_raw(scratch.read("id").trim().parse().unwrap()), None).is_err());
        assert_eq!(scratch.path("tmp").read_dir().unwrap().count(), 0);
        scratch.remove("id");
    }
}

#[test]
fn a_command_that_prints_only_errors_is_not_hung() {
    let script = "for i in $(seq 30); do echo $i >&2; sleep 0.1; done";
    test(&Scratch::new(), &["--timeout", "2"], &["sh", "-c", script])
        .run()
        .success()
        .expect_stderr("30");
}
