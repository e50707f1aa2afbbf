//! `ttd drive`.

use serde_json::{Value, json};

use super::build;
use crate::harness::{Outcome, Scratch};

fn drive(scratch: &Scratch, environment: &str, program: &str, flags: &[&str]) -> Outcome {
    scratch.write("room.toml", environment);
    scratch
        .ttd(&["drive", "room.toml", "--seed", "1", "-o", "found"])
        .args(flags)
        .args(["--", program])
        .run()
}

fn numbers(text: &str) -> Vec<i64> {
    text.split_whitespace().map(|it| it.parse().unwrap()).collect()
}

/// With `./echo`, which answers a line with its first number.
fn with_echo() -> Scratch {
    let scratch = Scratch::new();
    let text = "void note(long value) {}
        int main(void) { char line[99]; while (fgets(line, 99, stdin)) { if (atol(line) == 7) note(7); printf(\"%ld\\n\", atol(line)); } }";
    build(&scratch, "echo", text, &[]);
    scratch
}

#[test]
fn a_faulty_thermostat_fails_in_few_steps_and_the_mended_one_survives() {
    let scratch = Scratch::new();
    let source = scratch.copy_in("samples/thermostat/thermostat.c");
    scratch.copy_in("samples/thermostat/room.toml");
    let room = scratch.read("room.toml");
    scratch.compile_as("faulty", &source, &[]);
    scratch.compile_as("mended", &source, &["-DMENDED"]);

    let report: Value = drive(&scratch, &room, "./faulty", &["--json"]).expect_status(1).json();
    let shortest = [20, 19, 18, 17, 18, 19, 20, 21, 22, 23, 24];
    assert_eq!(
        (&report["verdict"], &report["step"], &report["sequence"][0]["values"]),
        (&json!("fail"), &json!(11), &json!(shortest))
    );
    assert_eq!(numbers(&scratch.read("found/failing.txt")), shortest);
    assert_eq!(numbers(&scratch.read("found/passing.txt")).len(), 11);
    assert_eq!(
        ["failing", "passing"]
            .map(|it| scratch.run_info(&format!("found/{it}.ttd"))["verdict"].clone()),
        ["fail", "pass"]
    );
    drive(&scratch, &room, "./faulty", &[]).expect_stdout("out heating     _________▔▔▔");

    drive(&scratch, &room, "./mended", &["--steps", "10000"])
        .success()
        .expect_stdout("It passed 10,000 steps");
    let temperatures = numbers(&scratch.read("found/passed.txt"));
    assert!(
        temperatures.len() == 10_000
            && temperatures.windows(2).all(|it| it[0].abs_diff(it[1]) <= 1)
    );
}

#[test]
fn weights_steer_the_inputs_and_the_solver_meets_a_narrow_constraint() {
    let scratch = with_echo();
    let head = "inputs = [{ name = 'x', from = -1000000000, to = 1000000000 }]\noutputs = ['y']\n";
    let weighted = "choices = [{ weight = 9, constraint = 'x > 0' }, { weight = 1, constraint = 'x < 0' }, { weight = 99, constraint = 'false' }]";
    drive(&scratch, &format!("{head}{weighted}"), "./echo", &["--steps", "300"]).success();
    let negative =
        numbers(&scratch.read("found/passed.txt")).into_iter().filter(|&it| it < 0).count();
    assert!((15..50).contains(&negative), "{negative}");

    let narrow = "constraints = ['step > 2 || x == -step * 1000', 'x == pre(y) + pre(x, 2)']";
    drive(&scratch, &format!("{head}{narrow}"), "./echo", &["--steps", "5"]).success();
    assert_eq!(numbers(&scratch.read("found/passed.txt")), [-1000, -2000, -3000, -5000, -8000]);
    drive(&scratch, &format!("{head}{narrow}"), "./echo", &[])
        .expect_status(2)
        .expect_stderr("at step 30, after a step with x = -832040000");
}

#[test]
fn a_monitor_or_a_crash_is_a_failure() {
    let scratch = with_echo();
    let head = "inputs = [{ name = 'x', from = 0, to = 30 }]\noutputs = ['y']\n";
    scratch.write(
        "twice.toml",
        "name = 'Noted twice'\npattern = 'note note'\n[events.note]\ncall = 'note'\n",
    );
    drive(&scratch, &format!("{head}monitors = ['twice.toml']"), "./echo", &[])
        .expect_status(1)
        .expect_stdout("step 2: the monitor \"Noted twice\" matched");

    build(
        &scratch,
        "divide",
        "int main(void) { int x; while (scanf(\"%d\", &x) == 1) printf(\"%d\\n\", 100 / (x - 13)); }",
        &[],
    );
    drive(&scratch, head, "./divide", &[])
        .expect_status(1)
        .expect_stdout("step 1: the program was killed by SIGFPE");
}

#[test]
fn each_mistake_is_named() {
    let scratch = with_echo();
    let head = "inputs = [{ name = 'x', from = 0, to = 3 }]\noutputs = ['y']\n";
    for (rest, message) in [
        ("constraints = ['x > pre(x)']", "no inputs meet the constraints at step "),
        ("constraints = ['x > y']", "write pre(y)"),
        ("oracle = ['z']", "`z` is none of x, y"),
        ("oracle = ['pre(x']", "write pre(X)"),
        ("oracle = ['x > 0.5']", "whole numbers"),
        ("oracle = ['1 <= x <= 2']", "two comparisons"),
        ("oracle = ['pre(x, 5000)']", "further back"),
        ("oracles = []", "line 3: unknown field `oracles`"),
    ] {
        drive(&scratch, &format!("{head}{rest}"), "./echo", &[])
            .expect_status(2)
            .expect_stderr(message);
    }
    drive(&scratch, &format!("\u{feff}{}", head.replace('\n', "\r\n")), "./echo", &[]).success();
    drive(&scratch, &head.replace("['y']", "['y', 'z']"), "./echo", &[])
        .expect_status(2)
        .expect_stderr("for each of y, z");
    let chatty =
        "int main(void) { int x; puts(\"1\"); while (scanf(\"%d\", &x) == 1) puts(\"y=True\"); }";
    build(&scratch, "chatty", chatty, &[]);
    drive(&scratch, head, "./chatty", &[]).expect_status(2).expect_stderr("more answers");
    drive(&scratch, head, "./absent", &[]).expect_status(2).expect_stderr("not found");
    build(&scratch, "silent", "int main(void) { for (;;) pause(); }", &[]);
    drive(&scratch, head, "./silent", &["--timeout", "0.5"])
        .expect_status(2)
        .expect_stderr("no line for step 1");
}
