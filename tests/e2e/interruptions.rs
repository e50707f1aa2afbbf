//! Recordings that are cut short: by the user, by a kill, or by a full disk.
//!
//! Waiting for a command also waits until every process has closed its output, so each of these
//! tests checks that no process is left stuck.

use nix::libc;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::harness::{Scratch, TTD, wait_until};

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
    assert_eq!(recorded.signal, Some(Signal::SIGTERM as i32));
    let run = scratch.run_info("run.ttd");
    assert!(run["complete"] == true && run["verdict"] == "fail", "{run}");
    scratch.replay("run.ttd").expect_output_of(&recorded);
}

#[test]
fn ttd_dies_of_the_signal_that_the_program_died_of() {
    let scratch = Scratch::new();
    for signal in [libc::SIGSEGV, libc::SIGABRT, libc::SIGPIPE, libc::SIGKILL, libc::SIGRTMIN() + 2]
    {
        let program = format!("sh -c 'kill -{signal} $$'");
        let script = format!("ulimit -c $(ulimit -Hc); exec {TTD} record -o run.ttd -- {program}");
        let recorded = scratch.command("sh").args(["-c", &script]).run();
        assert!(recorded.signal == Some(signal) && !recorded.dumped_core, "{recorded}");
        assert_eq!(scratch.run_info("run.ttd")["verdict"], "fail");
    }
    let exited = scratch.record("run.ttd", &["sh", "-c", "exit 139"]).run().expect_status(139);
    assert_eq!(exited.signal, None);
}

#[test]
fn only_control_c_at_a_terminal_is_no_failure() {
    let scratch = Scratch::new();
    let endless = "echo ready; while :; do :; done";
    for (signal, trap, status) in [
        (Signal::SIGINT, "", 130),
        (Signal::SIGHUP, "", 129),
        (Signal::SIGTERM, "trap 'exit 0' TERM;", 0),
        (Signal::SIGTERM, "trap 'sleep 1; exit 3' TERM;", 3),
    ] {
        let recording =
            scratch.record("run.ttd", &["sh", "-c", &format!("{trap} {endless}")]).spawn();
        recording.wait_for_stdout("ready");
        recording.signal(signal);
        recording.wait().expect_status(status);
        assert_eq!(scratch.run_info("run.ttd")["verdict"], "fail", "{signal} {trap}");
    }
}

#[test]
fn sigterm_ends_ttd_though_the_program_ignores_it() {
    let scratch = Scratch::new();
    let script = "trap '' TERM; echo ready; exec sleep 1000";
    let recording = scratch.record("run.ttd", &["sh", "-c", script]).spawn();
    recording.wait_for_stdout("ready");
    recording.signal(Signal::SIGTERM);
    assert_eq!(recording.wait().expect_stderr("after SIGTERM").signal, Some(libc::SIGTERM));
    let run = scratch.run_info("run.ttd");
    assert!(run["complete"] == true && run["verdict"] == "fail", "{run}");
    scratch.replay("run.ttd").expect_stdout("ready");
}

#[test]
fn a_search_that_is_stopped_has_found_no_failure() {
    let scratch = Scratch::new();
    let script = "test -e passed && echo ready && exec sleep 1000; touch passed";
    let search = ["record", "--until-failure", "5", "-o", "run.ttd", "--", "sh", "-c", script];
    let recording = scratch.ttd(&search).spawn();
    recording.wait_for_stdout("ready");
    recording.signal(Signal::SIGHUP);
    recording.wait().expect_status(129).expect_stderr("no failure");
    assert_eq!(scratch.run_info("run.ttd")["verdict"], "pass");
}

#[test]
fn sigterm_ends_a_series_and_a_check() {
    let scratch = Scratch::new();
    scratch.write("list", "'echo ready; exec sleep 1000'\n'touch second'\n");
    for (options, program) in [
        (&["--each", "list"][..], &["sh", "-c"][..]),
        (&["--until-failure", "5"], &["sh", "-c", "echo ready; exec sleep 1000"]),
        (&["--check", "echo ready; exec sleep 1000"], &["true"]),
    ] {
        let record =
            scratch.ttd(&["record", "-o", "run.ttd"]).args(options).arg("--").args(program);
        let recording = record.spawn();
        match options[0] {
            "--check" => recording.wait_for_stderr("ready"),
            _ => recording.wait_for_stdout("ready"),
        };
        recording.signal(Signal::SIGTERM);
        let ended = recording.wait();
        assert!(ended.signal == Some(libc::SIGTERM), "{ended}");
        scratch.replay("run.ttd");
    }
    assert!(!scratch.path("second").exists());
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
