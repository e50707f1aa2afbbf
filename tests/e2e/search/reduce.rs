//! `ttd reduce`.

use serde_json::{Value, json};

use super::{build, run_on};
use crate::harness::{Scratch, marker_line};

/// It divides by zero once an account has been closed and is then shared. A share of nothing aborts.
const BANK: &str = "int main(void) {
    char word[16];
    int number, members[10] = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1}, total = 0;
    while (scanf(\"%15s %d\", word, &number) == 2) {
        if (!strcmp(word, \"close\")) members[number % 10] = 0;
        if (!strcmp(word, \"pay\")) total += number;
        if (!strcmp(word, \"share\") && number == 0) return total / number;
        if (!strcmp(word, \"share\")) printf(\"%d\\n\", total / members[number % 10]); // @crash
    }
}";

fn reduce(scratch: &Scratch, arguments: &[&str]) -> Value {
    scratch.ttd(&["reduce", "--json", "-o", "found"]).args(arguments).run().success().json()
}

#[test]
fn a_thousand_lines_come_down_to_the_two_that_matter() {
    let scratch = Scratch::new();
    let crash = marker_line(build(&scratch, "bank", BANK, &[]), "crash");
    let line = |number| match number {
        312 => "close 47\n".into(),
        845 => "share 107\n".into(),
        _ if number % 9 == 0 => "share 3\n".into(),
        _ => format!("pay {number}\n"),
    };
    scratch.write("in", String::from_iter((0..1000).map(line)));
    let report = reduce(&scratch, &["--stdin", "in", "--", "./bank"]);
    // `share 0` alone would crash too, but on another line.
    assert_eq!(scratch.read("found/stdin"), "close 7share 7", "{report:#}");
    assert_eq!((&report["failure"]["line"], &report["complete"]), (&json!(crash), &json!(true)));
    run_on(&scratch, "./bank", &report).expect_status(136);
    run_on(&scratch, "./bank", &json!({"input": report["passing"]})).success();
    assert_eq!(scratch.read("found/passing/stdin").len(), 14);
    scratch.ttd(&["diff", "found/failing.ttd", "found/passing.ttd"]).run().expect_status(1);

    scratch.write("fine", "pay 1\n");
    scratch
        .ttd(&["reduce", "--stdin", "fine", "-o", "none", "--", "./bank"])
        .run()
        .expect_status(1)
        .expect_stdout("does not fail");
}

#[test]
fn arguments_and_files_are_cut_down_too() {
    let scratch = Scratch::new();
    let text = "int main(int argc, char **argv) {
        int is_strict = 0, byte;
        for (int i = 2; i < argc; i++) is_strict |= !strcmp(argv[i], \"-s\");
        FILE *file = fopen(argv[1], \"r\");
        while ((byte = getc(file)) != EOF) if (is_strict && byte == '?') abort();
    }";
    build(&scratch, "lint", text, &[]);
    scratch.write("page", "one\ntwo? three\n");
    let report = reduce(
        &scratch,
        &[
            "--vary=file:page",
            "--vary=arg:2",
            "--vary=arg:3",
            "--vary=arg:4",
            "--",
            "./lint",
            "page",
            "-v",
            "-s",
            "--all",
        ],
    );
    assert_eq!(report["input"]["args"], json!(["found/file1/page", "-s"]));
    assert_eq!(
        [scratch.read("found/file1/page"), scratch.read("page")],
        ["?", "one\ntwo? three\n"]
    );
}

#[test]
fn wrong_output_is_judged_by_a_check_that_is_confined_too() {
    let scratch = Scratch::new();
    let text = "int main(void) { int byte; while ((byte = getchar()) != EOF) putchar(byte >= 'a' && byte < 'z' ? byte - 32 : byte); }";
    build(&scratch, "upper", text, &[]);
    scratch.write("in", "the quick brown fox\njumps over the lazy dog\n");
    let check = format!(
        "touch '{}' 2>/dev/null; tr a-z A-Z <\"$TTD_STDIN\" | cmp -s - \"$TTD_STDOUT\"",
        scratch.path("harm").display()
    );
    reduce(&scratch, &["--stdin", "in", "--check", &check, "--", "./upper"]);
    assert_eq!([scratch.read("found/stdin"), scratch.read("found/passing/stdin")], ["z", "y"]);
    assert_eq!(scratch.run_info("found/failing.ttd")["verdict"], "fail");
    assert!(!scratch.path("harm").exists());

    let mistyped = scratch
        .ttd(&["reduce", "--stdin", "in", "--check", "cmpp", "-o", "found", "--", "./upper"]);
    mistyped.run().expect_status(2).expect_stderr("--check failed");
}
