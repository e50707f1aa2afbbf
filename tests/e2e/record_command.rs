//! The contract of `ttd record`: its exit status, where the trace goes, and what the program gets.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;

use crate::harness::{Scratch, TTD};

#[test]
fn exit_status_and_verdict_follow_the_program() {
    let scratch = Scratch::new();
    let cases = [
        ("exit 0", 0, "pass"),
        ("exit 1", 1, "fail"),
        ("exit 125", 125, "fail"),
        ("kill -TERM $$", 128 + 15, "fail"),
        ("(exit 1); exit 0", 0, "pass"),
    ];
    for (script, status, verdict) in cases {
        let recorded = scratch.record("run.ttd", &["sh", "-c", script]).run().expect_status(status);
        assert_eq!(recorded.stderr, "");
        let run = scratch.run_info("run.ttd");
        assert_eq!((&run["verdict"], &run["complete"]), (&json!(verdict), &json!(true)), "{run}");
        scratch.replay("run.ttd");
    }
}

#[test]
fn default_names_count_upwards_without_replacing() {
    let scratch = Scratch::new();
    for word in ["first", "second"] {
        scratch.ttd(&["record", "--", "/bin/echo", word]).run().success();
    }
    assert_eq!(scratch.replay("echo-1.ttd").stdout, "first\n");
    assert_eq!(scratch.replay("echo-2.ttd").stdout, "second\n");
}

#[test]
fn output_folder_gets_default_names() {
    let scratch = Scratch::new();
    for word in ["first", "second"] {
        scratch.record("traces/", &["echo", word]).run().success();
    }
    assert_eq!(scratch.replay("traces/echo-1.ttd").stdout, "first\n");
    assert_eq!(scratch.replay("traces/echo-2.ttd").stdout, "second\n");
}

#[test]
fn old_trace_is_replaced_only_once_the_new_one_is_safe() {
    let scratch = Scratch::new();
    scratch.record("run.ttd", &["echo", "old"]).run().success();
    scratch.record("run.ttd", &["./absent"]).run().expect_status(127);
    assert_eq!(scratch.replay("run.ttd").stdout, "old\n");

    let script = "echo new; until test -e stop; do sleep 0.05; done";
    let recording = scratch.record("run.ttd", &["sh", "-c", script]).spawn();
    recording.wait_for_stdout("new");
    assert_eq!(scratch.replay("run.ttd").stdout, "old\n");
    scratch.write("stop", "");
    recording.wait().success();
    assert_eq!(scratch.replay("run.ttd").stdout, "new\n");
}

#[test]
fn arguments_reach_the_program_unchanged() {
    let scratch = Scratch::new();
    let record = scratch.record("run.ttd", &["printf", "[%s]", "-o", "--", "", "a b"]);
    let recorded = record.arg(OsStr::from_bytes(b"\xff")).run().success();
    assert_eq!(recorded.stdout_bytes, b"[-o][--][][a b][\xff]");
    scratch.replay("run.ttd").expect_output_of(&recorded);
}

#[test]
fn closed_descriptors_and_ignored_signals_are_inherited() {
    let scratch = Scratch::new();
    let probe = "test -e /proc/$$/fd/0 || echo closed; kill -HUP $$; kill -PIPE $$; echo alive >&5";
    let launch = "trap '' HUP PIPE; exec \"$0\" record -o run.ttd -- sh -c \"$1\" <&- 5>&1";
    let recorded = scratch.command("sh").args(["-c", launch, TTD, probe]).run().success();
    assert_eq!(recorded.stdout, "closed\nalive\n");
    scratch.replay("run.ttd").expect_stdout("closed\n");
}

#[test]
fn a_trace_moves_between_stack_limits() {
    let scratch = Scratch::new();
    let under = |limit: &str, arguments: &str| {
        let script = format!("ulimit -S -s {limit} && exec \"$0\" {arguments}");
        scratch.command("sh").args(["-c", &script, TTD]).run().success()
    };
    for (recording, replaying) in [("$(ulimit -H -s)", "2048"), ("2048", "$(ulimit -H -s)")] {
        let recorded = under(recording, "record -o run.ttd -- date +%N");
        under(replaying, "replay run.ttd").expect_output_of(&recorded);
    }
}

#[test]
fn the_cpu_is_a_portable_one_unless_asked() {
    let scratch = Scratch::new();
    scratch.compile(scratch.copy_in("tests/e2e/fixtures/cpu_features.c"), &[]);
    assert_eq!(scratch.record("run.ttd", &["./cpu_features"]).run().success().stdout, "");
    let native = scratch.command("./cpu_features").run().success();
    let recorded = scratch.ttd(&["record", "--cpu", "native", "--", "./cpu_features"]).run();
    assert_eq!(recorded.success().stdout.contains("avx512f"), native.stdout.contains("avx512f"));
}

#[test]
fn a_program_is_never_replaced_by_a_trace() {
    let scratch = Scratch::new();
    std::fs::copy("/bin/true", scratch.path("mine")).unwrap();
    scratch.record("mine", &["./mine"]).run().expect_status(125).expect_stderr("is not a trace");
    scratch.command("./mine").run().success();
}

#[test]
fn a_signal_to_its_own_group_is_not_the_user_stopping_it() {
    let scratch = Scratch::new();
    let script = "trap '' TERM ALRM; kill -TERM 0; kill -ALRM 0; exit 3";
    let record = [env!("CARGO_BIN_EXE_ttd"), "record", "-o", "run.ttd", "--", "sh", "-c", script];
    scratch.command("setsid").arg("--wait").args(record).run().expect_status(3);
    let run = scratch.run_info("run.ttd");
    assert_eq!((run["verdict"].as_str(), run["complete"].as_bool()), (Some("fail"), Some(true)));
}

#[test]
fn a_pipe_closes_when_the_program_closes_it() {
    let scratch = Scratch::new();
    // The program ends only once its reader has seen the end of its output.
    let pipeline = r#"mkfifo done; "$0" record -o run.ttd -- sh -c 'exec >&-; read _ < done' | { cat; echo > done; }"#;
    scratch.command("sh").args(["-c", pipeline, env!("CARGO_BIN_EXE_ttd")]).run().success();
}
