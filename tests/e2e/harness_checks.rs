//! The harness must itself be able to fail, or no other test means anything.

#[path = "../program_driver/missing_features.rs"]
#[allow(dead_code, reason = "only the driver of the test programs compares two runs")]
mod missing_features;

use std::time::Duration;

use libtest_mimic::Completion;

use self::missing_features::MissingFeatures;
use crate::harness::{Scratch, marker_line, repository_path};

#[test]
#[should_panic(expected = "timed out")]
fn a_child_that_keeps_the_output_open_is_a_hang() {
    let scratch = Scratch::new();
    scratch.command("sh").args(["-c", "sleep 1000 &"]).timeout(Duration::from_millis(50)).run();
}

#[test]
#[should_panic(expected = "the output differs")]
fn output_is_compared_as_bytes() {
    let scratch = Scratch::new();
    let print = |format| scratch.command("printf").arg(format).run().success();
    print("\\376").expect_output_of(&print("\\377"));
}

#[test]
fn a_signal_is_reported_as_a_shell_would() {
    let scratch = Scratch::new();
    let source = scratch.write("trap.c", "// @traps\nint main() { __builtin_trap(); } // @trap\n");
    scratch.compile("trap.c", &[]);
    scratch.command("./trap").run().expect_status(128 + 4);
    assert_eq!(marker_line(source, "trap"), 2);
}

#[test]
fn the_interrupt_key_reaches_a_command_on_a_terminal() {
    let scratch = Scratch::new();
    let script = "test -t 0 && echo ready && exec sleep 1000";
    let shell = scratch.command("sh").args(["-c", script]).spawn_on_terminal();
    shell.wait_for_stdout("ready");
    shell.type_keys("\x03");
    shell.wait().expect_status(128 + 2);
}

#[test]
fn a_program_that_finds_a_feature_missing_is_ignored_with_the_reason() {
    let scratch = Scratch::new();
    let text = r#"#include "check.h"
        int main(int argc, char **argv) { return machine_has(argc > 1, "argv[1]"), passed(); }"#;
    let include = format!("-I{}", repository_path("tests/programs/include").display());
    scratch.compile(scratch.write("program.c", text), &[&include]);
    let reason_to_ignore = |arguments: &[&str]| {
        let outcome = scratch.command("./program").args(arguments).run().success();
        match MissingFeatures::reported_by(&outcome).completion() {
            Completion::Ignored { reason } => reason,
            Completion::Completed => None,
        }
    };
    assert_eq!(reason_to_ignore(&[]).as_deref(), Some("this machine lacks argv[1]"));
    assert_eq!(reason_to_ignore(&["given"]), None);
}
