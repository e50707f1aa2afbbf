//! From a crash, an exception or a panic to its cause.

use super::Case;
use crate::harness::marker_line;

/// The benchmark `why` has the same with 200 million branches between.
#[test]
fn a_division_by_zero_leads_to_a_stray_write_long_before() {
    for level in ["-O0", "-O2"] {
        let case = Case::build("samples/late_division.c", &[level]);
        case.scratch.record("run.ttd", &["./program", "8", "3000000"]).run().expect_status(136);
        let answer = case.why(&["failure"]);
        answer.begins("stray", "0").passes(&["stray", "parse"]).takes("address", &["arg:1 0+1"]);
        answer.lacks("slice", &["busy", "loop", "sum"]);
        assert_eq!(answer.sources(), ["arg:1"]);
        assert_eq!(answer.json["chain"][0]["name"], "settings.shares");
        assert_eq!(answer.json["complete"], true);

        let position = answer.json["chain"][0]["position"].as_str().unwrap();
        let there = case.scratch.ttd(&["show", "--json", "run.ttd", position, "settings.shares"]);
        let there = there.run().success().json();
        assert_eq!(there["line"], marker_line(&case.source, "stray"));
        assert_eq!(there["values"]["settings.shares"], "4");
    }
}

#[test]
fn a_busy_neighbour_and_a_deciding_loop_do_not_hide_the_write() {
    let case = Case::build("tests/benchmark/inputs/busy_neighbour.c", &["-O0"]);
    case.scratch.record("run.ttd", &["./program", "8", "1500000"]).run().expect_status(136);
    let answer = case.why(&["failure", "--budget", "0.1"]);
    answer.begins("stray", "0").takes("address", &["arg:1 0+1"]);
    assert_eq!(answer.json["complete"], false);
}

#[test]
fn a_loop_is_one_step_and_is_let_go_when_the_budget_runs_out() {
    let case = Case::build("samples/late_division.c", &["-O0"]);
    case.scratch.record("run.ttd", &["./program", "8", "5000"]).run().expect_status(136);
    let whole = case.why(&["failure", "total"]);
    whole.begins("sum", "9723611").passes(&["sum", "busy"]);
    assert!(whole.json["chain"].as_array().unwrap().len() <= 5, "{:#}", whole.json);
    assert!(whole.sources().contains(&"arg:2"));

    let words = ["why", "run.ttd", "failure", "total + shares", "--budget", "0.02"];
    let cut = case.scratch.ttd(&words).run().success();
    assert!(
        cut.stderr.contains("the budget ran out in the loop at late_division.c"),
        "{}",
        cut.stderr
    );
    for text in
        ["quota[slot] = 0;", "set settings.shares = 0, with slot = 8", "argument 1, byte 0: \"8\""]
    {
        assert!(cut.stdout.contains(text), "{text} in {}", cut.stdout);
    }
}

#[test]
fn a_bad_pointer_leads_to_the_overrun_that_made_it() {
    let case = Case::build("samples/stray_write.c", &["-O0"]);
    case.scratch.record("run.ttd", &["./program"]).run().expect_status(139);
    let answer = case.why(&["failure"]);
    assert_eq!(answer.index("chain", "stray"), Some(0), "{:#}", answer.json);
    assert_eq!(answer.json["chain"][0]["name"], "accounts[1].balance");
    answer.lacks("slice", &["first"]);
}

#[test]
fn a_smashed_stack_leads_to_the_bytes_that_smashed_it() {
    let case = Case::build("tests/e2e/why/smash.c", &["-O0", "-fno-stack-protector"]);
    case.scratch.record("run.ttd", &["./program", &"A".repeat(40)]).run().expect_status(139);
    case.why(&["failure"]).passes(&["copy"]).takes("value", &["arg:1 24+8"]);
}

#[test]
fn an_exception_leads_through_containers_and_virtual_calls() {
    for level in ["-O0", "-O2"] {
        let case = Case::build("tests/e2e/why/containers.cc", &[level]);
        let command = case.scratch.record("run.ttd", &["./program", "25", "9"]);
        command.stdin("100\n20\n300\n400\n500\n").run().expect_status(134);
        case.why(&["failure"])
            .passes(&["check", "apply", "fee", "push"])
            .lacks("chain", &["unused"]);
        let balance = case.why(&["check#1", "balance"]);
        balance.begins("apply", "-5").takes("value", &["arg:1 0+2", "stdin 4+2"]);
    }
}

#[test]
fn a_rust_panic_leads_to_the_write_behind_it() {
    for level in ["-Copt-level=0", "-Copt-level=2"] {
        let case = Case::build("tests/e2e/why/panics.rs", &[level]);
        case.scratch.write("number.txt", "  21\n");
        let command = case.scratch.record("run.ttd", &["./program", "2", "number.txt"]);
        command.env_remove("RUST_BACKTRACE").run().expect_status(101);
        let panic = case.why(&["failure"]);
        panic.begins("reset", "0").passes(&["reset", "parse"]).lacks("chain", &["double"]);
        assert_eq!(panic.sources()[0], "arg:1");

        let digit = case.why(&["--output", "stdout:6"]);
        digit.passes(&["print", "double"]);
        assert_eq!(digit.sources()[0], "file:number.txt");
    }
}
