//! `TTD_LOG` says what `ttd` did, and holds nothing that a user could not paste into a report.

use crate::harness::{Outcome, Scratch, TTD, marker_line};

const SECRET: &str = "made-up-7Qx2Lm";

const PROGRAM: &str = r#"
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    char line[64];
    if (!fgets(line, sizeof line, stdin) || !getenv("API_TOKEN")) return 2;
    fputs("own words\n", stderr);
    if (argc > 2)
        return 3;
    if (line[0] * 256 + line[1] == 'n' * 256 + 'o')
        return 4; // @two_bytes
    return 0;
}
"#;

fn scratch_with_program(name: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.compile_as(name, scratch.write("program.c", PROGRAM), &[]);
    scratch
}

/// Runs `ttd` with the secret in its input, and in an environment that holds little else.
fn ttd(scratch: &Scratch, filter: Option<&str>, arguments: &[&str]) -> Outcome {
    let variables = ["PATH=/usr/bin:/bin".into(), format!("API_TOKEN={SECRET}")];
    let command = scratch.command("env").arg("-i").args(variables);
    let command = command.args(filter.map(|filter| format!("TTD_LOG={filter}")));
    command.arg(TTD).args(arguments).stdin(format!("{SECRET}\n")).run()
}

fn log_of(outcome: &Outcome) -> Vec<&str> {
    outcome.stderr.lines().filter(|line| line.starts_with("ttd: [")).collect()
}

#[test]
fn only_the_modules_that_are_named_log() {
    let scratch = scratch_with_program("program");
    let recorded = ttd(&scratch, None, &["record", "-o", "run.ttd", "--", "./program"]).success();
    assert_eq!(log_of(&recorded), [""; 0]);
    assert_eq!(ttd(&scratch, None, &["replay", "run.ttd"]).success().stderr, "own words\n");

    let replayed = ttd(&scratch, Some("ttd_replayer::worker=debug"), &["replay", "run.ttd"]);
    let replayed = replayed.success().expect_stderr(" started").expect_stderr(" is confined");
    assert!(
        log_of(&replayed).iter().all(|line| line.contains(" ttd_replayer::worker::")),
        "{replayed}"
    );
}

#[test]
fn the_log_tells_each_step_and_no_secret() {
    let scratch = scratch_with_program("program");
    let check = |arguments: &[&str], status: i32, expected: &[&str]| {
        let outcome = ttd(&scratch, Some("trace"), arguments).expect_status(status);
        let log = log_of(&outcome).join("\n");
        expected.iter().for_each(|text| assert!(log.contains(text), "no `{text}` in:\n{log}"));
        assert!(!log.contains(SECRET) && !log.contains("own words"), "{log}");
    };
    let (starts, ends) = ("image 0 (program) starts", "Exited(3)");
    check(&["record", "-o", "fail.ttd", "--", "./program", SECRET, SECRET], 3, &[starts, ends]);
    check(&["record", "-o", "pass.ttd", "--", "./program", SECRET], 0, &["branch digest"]);
    check(
        &["replay", "fail.ttd"],
        0,
        &["opened fail.ttd: format 1", "recorded by ttd", " on Linux "],
    );
    check(&["show", "fail.ttd", "end"], 0, &["is image 0 (program)", "is a fork of"]);
    check(
        &["diff", "fail.ttd", "pass.ttd", "--only", "*.c", "--skip", SECRET],
        1,
        &["stage: aligning"],
    );

    let place = format!("program.c:{}", marker_line(scratch.path("program.c"), "two_bytes"));
    scratch.write("input", SECRET);
    let reach = ["reach", &place, "--stdin", "input", "-o", "found", "--", "./program", SECRET];
    check(&reach, 0, &["the solver answered sat"]);
}

#[test]
fn the_log_is_not_part_of_the_recording() {
    let scratch = scratch_with_program("program");
    let record = ["record", "-o", "run.ttd", "--", "sh", "-c", "./program && ./program; :"];
    ttd(&scratch, Some("trace"), &record).success().expect_stderr("(program) starts");
    assert_eq!(scratch.replay("run.ttd").stderr, "own words\n");
}

#[test]
fn a_name_cannot_forge_a_line_or_reach_the_terminal() {
    let (program, trace) = ("./a\x1b[2Jb", "c\x1b[2J\nd.ttd");
    let scratch = scratch_with_program(program);
    ttd(&scratch, None, &["record", "-o", trace, "--", program]).success();
    let shown = ttd(&scratch, Some("trace"), &["show", trace, "end"]).success();
    assert!(!shown.stderr.contains('\x1b'), "{shown}");
    shown.expect_stderr(r"opened c\u{1b}[2J\nd.ttd").expect_stderr(r"(a\u{1b}[2Jb)");
}
