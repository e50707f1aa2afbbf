//! Recordings that are cut short: by the user, by a kill, or by a full disk.
//!
//! Waiting for a command also waits until every process has closed its output, so each of these
//! tests checks that no process is left stuck.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Scratch, wait_until};

const CONTROL_C: &str = "\x03";

/// Where the trace grows until it is finished.
const UNFINISHED: &str = "run.ttd.partial";

fn with_busy_program() -> Scratch {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/busy.c"), &["-O1"]);
    scratch
}

#[track_caller]
fn expect_incomplete(scratch: &Scratch, trace: &str, output: &str) {
    let run = scratch.run_info(trace);
    assert!(run["complete"] == false && run["branches"].as_u64().unwrap() > 0, "{run}");
    scratch.replay(trace).expect_stdout(output).expect_stderr("incomplete");
}

#[test]
fn control_c_reaches_a_handler() {
    let scratch = with_busy_program();
    let recording = scratch.record("run.ttd", &["./busy", "catch"]).spawn_on_terminal();
    recording.wait_for_stdout("ready");
    recording.type_keys(CONTROL_C);
    recording.wait().expect_status(3).expect_stdout("interrupted");
    assert_eq!(scratch.run_info("run.ttd")["complete"], true);
    scratch.replay("run.ttd").expect_stdout("interrupted");
}

#[test]
fn control_c_ends_the_trace_whole_and_is_no_failure() {
    let scratch = with_busy_program();
    let recording = scratch.record("run.ttd", &["./busy"]).spawn_on_terminal();
    recording.wait_for_stdout("ready");
    recording.type_keys(CONTROL_C);
    recording.wait().expect_status(128 + Signal::SIGINT as i32);
    let run = scratch.run_info("run.ttd");
    assert!(run["complete"] == true && run["verdict"] == "pass", "{run}");
    scratch.replay("run.ttd").expect_stdout("ready");
}

#[test]
fn terminating_ttd_ends_the_program_and_the_trace_whole() {
    let scratch = with_busy_program();
    let recording = scratch.record("run.ttd", &["./busy"]).spawn();
    recording.wait_for_stdout("ready");
    recording.signal(Signal::SIGTERM);
    let recorded = recording.wait().expect_status(128 + Signal::SIGTERM as i32);
    assert_eq!(scratch.run_info("run.ttd")["complete"], true);
    scratch.replay("run.ttd").expect_output_of(&recorded);
}

#[test]
fn program_is_killed() {
    let scratch = with_busy_program();
    let recording = scratch.record("run.ttd", &["./busy"]).spawn();
    let output = recording.wait_for_stdout("ready");
    let pid = output.split_whitespace().last().unwrap().parse().unwrap();
    kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();
    recording.wait().expect_status(128 + Signal::SIGKILL as i32);
    assert_eq!(scratch.run_info("run.ttd")["verdict"], "fail");
    expect_incomplete(&scratch, "run.ttd", "started");
}

#[test]
fn ttd_is_killed() {
    let scratch = with_busy_program();
    let recording = scratch.record("run.ttd", &["./busy"]).spawn();
    let unfinished = || if scratch.path("run.ttd").exists() { "run.ttd" } else { UNFINISHED };
    recording.wait_for_stdout("ready");
    wait_until("some chunks have reached the disk", || {
        let info = scratch.ttd(&["info", "--json", unfinished()]).run();
        info.status == 0 && info.json()["runs"][0]["branches"].as_u64() > Some(4_000_000)
    });
    recording.signal(Signal::SIGKILL);
    recording.wait().expect_status(128 + Signal::SIGKILL as i32);
    expect_incomplete(&scratch, unfinished(), "started");
}

/// A limit on the size of files, put on `ttd` alone once it runs, stands in for a full disk.
#[test]
fn disk_fills() {
    let scratch = with_busy_program();
    let script = "./busy; head -c 100000000 /dev/urandom >/dev/null";
    let recording = scratch.record("run.ttd", &["sh", "-c", script]).spawn();
    recording.wait_for_stdout("ready");
    let pid = recording.pid().to_string();
    scratch.command("prlimit").args(["--fsize=30000000", "--pid", &pid]).run().success();
    scratch.write("stop", "");
    let recorded = recording.wait().expect_status(125);
    assert!(recorded.notices().iter().any(|line| line.contains("run.ttd")), "{recorded}");
    let trace = if scratch.path("run.ttd").exists() { "run.ttd" } else { UNFINISHED };
    expect_incomplete(&scratch, trace, "started");
}

#[test]
fn waiting_for_a_daemon_is_announced() {
    let scratch = Scratch::new();
    let script = "(until test -e stop; do sleep 0.1; done; echo daemon) & exit 4";
    let recording = scratch.record("run.ttd", &["sh", "-c", script]).spawn();
    recording.wait_for_stderr("waiting");
    scratch.write("stop", "");
    recording.wait().expect_status(4);
    assert_eq!(scratch.run_info("run.ttd")["complete"], true);
    scratch.replay("run.ttd").expect_stdout("daemon");
}
