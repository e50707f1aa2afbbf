//! `ttd calls`, and the callers that `ttd hits --stack` prints.

use serde_json::Value;

use crate::harness::{Scratch, marker_line};

const SOURCE: &str = r#"
#include <cstdio>
#include <cstdlib>
#define KEPT __attribute__((noipa))
KEPT int fibonacci(int n) {
    int sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
    std::printf("fibonacci(%d) = %d\n", n, sum);
    return sum;
}
KEPT int refuse(int n) { throw n; }
KEPT int attempt(int n) {
    try { return refuse(n); } catch (int) { return fibonacci(n); }
}
int main() {
    std::setbuf(stdout, nullptr);
    int sum = attempt(4); // @attempts
    if (sum == 3) std::abort();
}
"#;

fn recorded(flag: &str) -> (Scratch, String) {
    let scratch = Scratch::new();
    scratch.write("tree.cc", SOURCE);
    scratch.compile("tree.cc", &[flag]);
    let printed = scratch.record("run.ttd", &["./tree"]).run().expect_status(134).stdout;
    (scratch, printed)
}

/// In the order in which they ended.
fn describe(call: &Value, text: &mut String) {
    call["calls"].as_array().unwrap().iter().for_each(|call| describe(call, text));
    let [name, n, result] = [&call["function"], &call["arguments"]["n"], &call["result"]]
        .map(|it| it.as_str().unwrap_or("?"));
    *text += &format!("{name}({n}) = {result}\n");
}

#[test]
fn the_tree_has_the_calls_that_the_program_printed() {
    for flag in ["-O0", "-O2"] {
        let (scratch, printed) = recorded(flag);
        let calls = |words: &[&str]| {
            scratch.ttd(&["calls", "--json", "run.ttd"]).args(words).run().success().json()
        };
        let (whole, mut text) = (calls(&["--depth=9"]), String::new());
        describe(&whole["calls"][0], &mut text);
        assert_eq!(
            text,
            format!("refuse(4) = ?\n{printed}attempt(4) = 3\nmain(?) = ?\n"),
            "{flag}"
        );

        let part = calls(&["fibonacci#2", "--depth=1"]);
        assert_eq!(part["calls"][0]["result"], "2");
        assert_eq!(part["calls"][0]["calls"].as_array().unwrap().len(), 2);
        assert_eq!([&whole["complete"], &calls(&["--first=2"])["complete"]], [true, false]);
    }
}

#[test]
fn a_hit_has_the_callers_that_gdb_shows() {
    let (scratch, _) = recorded("-O0");
    let hits = scratch
        .ttd(&["hits", "--json", "run.ttd", "fibonacci", "--stack", "--if", "n == 0"])
        .run()
        .success()
        .json();
    let stack = hits["hits"][0]["stack"].as_array().unwrap().iter();
    let lines = Vec::from_iter(stack.map(|frame| frame["line"].to_string()));
    let by_gdb =
        crate::gdb::debug(&scratch, hits["hits"][0]["position"].as_str().unwrap(), &["backtrace"])
            .stdout;
    let by_gdb = by_gdb
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(|line| line.rsplit(':').next().unwrap());
    assert_eq!(lines, Vec::from_iter(by_gdb.skip(1)));
    let caller = format!("tree.cc:{}", marker_line(scratch.path("tree.cc"), "attempts"));
    scratch.ttd(&["hits", "run.ttd", "refuse", "--stack"]).run().success().expect_stdout(&caller);
}

#[test]
fn a_loop_at_the_first_instruction_is_one_call() {
    let scratch = Scratch::new();
    let source = "__attribute__((noipa)) int down(volatile int *sum, int n) {
        do { *sum += n; } while (--n > 0);
        return *sum; // @returns
    }
    int main(void) { int sum = 0; down(&sum, 3); return down(&sum, 2) - 9; }";
    let line = marker_line(scratch.write("loop.c", source), "returns");
    scratch.compile("loop.c", &["-O1"]);
    scratch.record("run.ttd", &["./loop"]).run().success();
    for (moment, expected) in [
        ("main#1", "down(3) = 6\ndown(2) = 9\nmain(?) = 0\n"),
        (&format!("loop.c:{line}#1"), "down(3) = 6\n"),
    ] {
        let (tree, mut text) = (
            scratch.ttd(&["calls", "--json", "run.ttd", moment]).run().success().json(),
            String::new(),
        );
        describe(&tree["calls"][0], &mut text);
        assert_eq!(text, expected);
    }
}

#[test]
fn hits_after_a_position_include_the_returns_of_earlier_tail_calls() {
    let scratch = Scratch::new();
    let source = "#define KEPT __attribute__((noipa))
        int walk(int n);
        KEPT int further(int n) { return walk(n - 1) + 1; }
        KEPT int walk(int n) { return n == 0 ? 0 : further(n); }
        int main(void) { return walk(4) - 4; }";
    scratch.compile(scratch.write("tail.c", source), &["-O2"]);
    scratch.record("run.ttd", &["./tail"]).run().success();
    let hits = |flags: &[&str]| {
        let listed =
            scratch.ttd(&["hits", "--json", "run.ttd", "walk", "$return"]).args(flags).run();
        listed.success().json()["hits"].as_array().unwrap().clone()
    };
    let all = hits(&[]);
    assert_eq!(
        (all.len(), &hits(&["--after", all[1]["position"].as_str().unwrap()])[..]),
        (5, &all[2..])
    );
}
