//! Catching runs that fail only sometimes, or never end: `--chaos`, `--until-failure`, `--timeout`.

use crate::harness::{Scratch, TTD};

fn with_program(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in(&format!("tests/e2e/fixtures/{name}.c")), &["-O0"]);
    scratch
}

/// The verdict and the replayed output of each run in a trace, failing runs first.
fn runs(scratch: &Scratch, trace: &str) -> Vec<(String, String)> {
    let info = scratch.ttd(&["info", "--json", trace]).run().success().json();
    let mut runs = Vec::new();
    for (number, run) in (1..).zip(info["runs"].as_array().unwrap()) {
        let output = scratch.replay(&format!("{trace}:{number}")).stdout;
        runs.push((run["verdict"].as_str().unwrap().to_owned(), output));
    }
    runs.sort();
    runs
}

#[test]
fn a_lost_update_is_caught_with_a_passing_run_beside_it() {
    let scratch = with_program("lost_update");
    let record = scratch.ttd(&["record", "--chaos", "--seed", "1", "--until-failure", "200"]);
    record.args(["-o", "runs.ttd", "--", "./lost_update"]).run().expect_status(1);
    let [failing, passing] = <[_; 2]>::try_from(runs(&scratch, "runs.ttd")).unwrap();
    assert_eq!(passing, ("pass".into(), "40\n".into()));
    assert_eq!(failing.0, "fail");
    assert!(failing.1.trim().parse::<u32>().unwrap() < 40, "{failing:?}");
    assert_eq!(scratch.replay("runs.ttd").stdout, failing.1);
}

#[test]
fn tries_stop_at_the_first_failure_or_at_the_limit() {
    let scratch = Scratch::new();
    let record = |limit, failing_try: &str| {
        scratch.write("tries", "");
        let script = format!("echo >>tries; n=$(wc -l <tries); echo $n; test $n != {failing_try}");
        let record = scratch.ttd(&["record", "--until-failure", limit, "-o", "runs.ttd"]);
        let status = record.args(["--", "sh", "-c", &script]).run().status;
        (status, scratch.read("tries").len(), runs(&scratch, "runs.ttd"))
    };

    let (status, tries, kept) = record("10", "3");
    assert_eq!((status, tries, kept.len()), (1, 3, 2));
    assert_eq!((&kept[0], kept[1].0.as_str()), (&("fail".into(), "3\n".into()), "pass"));

    let (status, tries, kept) = record("4", "never");
    assert_eq!((status, tries, kept.len()), (0, 4, 1));
    assert_eq!(kept[0].0, "pass");
}

/// Records a command that says "ready" and never ends, which must give a whole, failing run.
#[track_caller]
fn expect_ended(scratch: &Scratch, options: &[&str], command: &[&str], notice: &str) {
    let record = scratch.ttd(&["record", "-o", "run.ttd"]).args(options).arg("--").args(command);
    let recorded = record.run().expect_stdout("ready");
    let explained = recorded.notices().iter().any(|line| line.contains(notice));
    assert!(recorded.status != 0 && explained, "expected a failure that says {notice}: {recorded}");
    let run = scratch.run_info("run.ttd");
    assert!(run["verdict"] == "fail" && run["complete"] == true, "{run}");
    scratch.replay("run.ttd").expect_output_of(&recorded);
}

#[test]
fn timeout_ends_a_busy_program() {
    expect_ended(&with_program("busy"), &["--timeout", "3"], &["./busy"], "time");
}

#[test]
fn timeout_ends_a_blocked_tree_that_ignores_signals() {
    let script = "trap '' TERM INT HUP; echo ready; sleep 1000 & sleep 1000";
    expect_ended(&Scratch::new(), &["--timeout", "3"], &["sh", "-c", script], "time");
}

#[test]
fn a_run_within_its_timeout_passes_at_once() {
    let scratch = Scratch::new();
    scratch.ttd(&["record", "--timeout", "1000", "-o", "run.ttd", "--", "true"]).run().success();
    assert_eq!(scratch.run_info("run.ttd")["verdict"], "pass");
}

#[test]
fn a_deadlock_ends_as_a_failing_run() {
    let chaos = ["--chaos", "--seed", "1"];
    expect_ended(&with_program("deadlock"), &chaos, &["./deadlock"], "deadlock");
}

#[test]
fn every_try_reads_the_same_piped_input() {
    let scratch = Scratch::new();
    let input = "0123456789abcde\n".repeat(20_000);
    scratch.write("expected", &input);
    // The first try takes only a part, and the others take it all.
    let program =
        "if mkdir first 2>/dev/null; then head -c 100000 >/dev/null; else cmp expected; fi";
    let record = scratch.ttd(&["record", "--until-failure", "4", "-o", "runs.ttd", "--"]);
    let outcome = record.args(["sh", "-c", program]).stdin(input).run();
    outcome.success().expect_stderr("no failure in 4 tries");
}

#[test]
fn tries_that_read_nothing_leave_piped_input_to_the_next_command() {
    let script = r#""$0" record --until-failure 3 -o runs.ttd -- true && cat"#;
    let scratch = Scratch::new();
    let outcome = scratch.command("sh").args(["-c", script, TTD]).stdin("left\n").run();
    assert_eq!(outcome.success().stdout, "left\n");
}
