//! What is a divergence and what is not.

use super::*;

const SORT: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int by_byte(const void *a, const void *b) {
    return *(const char *)a - *(const char *)b;
}
int main(int argc, char **argv) {
    qsort(argv[1], strlen(argv[1]), 1, by_byte); // @sort
    printf("%s %s %.0s\n", argv[0], argv[1], getenv("EXTRA"));
    return argv[1][0] - 'a';
}
"#;

#[test]
fn another_path_or_environment_is_no_divergence() {
    for flags in
        [&["-O0"][..], &["-O2"], &["-static"], &["-g0"], &["-g0", "-s"], &["-g0", "-static"]]
    {
        let (scratch, _) = build("sort.c", SORT, flags);
        let moved = "a/much/longer/path/to/the/same/program";
        scratch.write_executable(moved, std::fs::read(scratch.path("sort")).unwrap());
        record(&scratch, "failing.ttd", "./sort abc");
        let other = scratch.record("passing.ttd", &[moved, "abc"]).env("EXTRA", "x".repeat(999));
        other.env("LD_BIND_NOW", "1").env("MALLOC_PERTURB_", "7").run().success();
        assert_same(&diff(&scratch, &["failing.ttd", "passing.ttd"]));
        record(&scratch, "passing.ttd", "./sort axz");
        assert_eq!(diff(&scratch, &["failing.ttd", "passing.ttd"])["region_count"], 0);
    }
}

#[test]
fn runs_that_differ_only_in_data_but_end_differently_are_not_called_the_same() {
    let (scratch, _) = build("sort.c", SORT, &[]);
    assert_eq!(compare(&scratch, "./sort bcd", "./sort abc")["first_divergence"]["kind"], "value");
    let report = diff(&scratch, &["failing.ttd", "passing.ttd", "--value-budget=0"]);
    assert_eq!(report["first_divergence"], Value::Null);
    assert_eq!(report["same"], false);
}

#[test]
fn one_more_callback_is_a_divergence_at_the_call_of_the_library() {
    let (scratch, source) = build("sort.c", SORT, &[]);
    for (failing, passing) in [("abcd", "abc"), ("abc", "abcd"), ("a", "ab")] {
        let report = compare(&scratch, &format!("./sort {failing}"), &format!("./sort {passing}"));
        let divergence = assert_diverges_at(&report, &source, "sort");
        assert_eq!(divergence["cause"], "callback");
        let longer = if failing.len() > passing.len() { "failing" } else { "passing" };
        assert_eq!(divergence[longer]["next"]["function"], "by_byte");
        assert_eq!(own_stack(&divergence["failing"]), ["main"]);
    }
}

const WORDS: &str = r#"
use std::collections::HashMap;
#[derive(PartialEq, Eq, Hash)]
enum Key { Even(u32), Odd(u32) }
fn main() {
    let count: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    let mut map = HashMap::new();
    for n in 0..3000 {
        *map.entry(if n % 2 == 0 { Key::Even(n % 700) } else { Key::Odd(n) }).or_insert(0) += n;
    }
    let total: u32 = map.values().map(|value| value / 2).sum();
    let squares: u32 = (0..count)
        .map(|n| n * n)
        .sum(); // @sum
    println!("{total} {squares}");
}
"#;

#[test]
fn the_random_seed_of_a_rust_hash_map_is_no_divergence() {
    for flags in [&[][..], &["-O"]] {
        assert_same(&compare(&build("words.rs", WORDS, flags).0, "./words 3", "./words 3"));
    }
}

#[test]
fn an_iterator_that_calls_a_closure_more_often_is_a_divergence() {
    let (scratch, source) = build("words.rs", WORDS, &[]);
    let report = compare(&scratch, "./words 4", "./words 3");
    assert_eq!(assert_diverges_at(&report, &source, "sum")["cause"], "callback");
}

const CHOICES: &str = r#"
#include <stdlib.h>
#include <string.h>
static int pick(int n) {
    return n > 5 ? 10 : n * 3; // @ternary
}
int main(int argc, char **argv) {
    int sum = pick(atoi(argv[1]));
    int turns = atoi(argv[2]);
    for (int i = 0; i < turns; i++) sum += i; // @loop
    char *volatile pointers[] = {argv[0], NULL};
    sum += *pointers[atoi(argv[3])]; // @load
    sum += strlen(pointers[atoi(argv[4])]); // @strlen
    void (*finish[])(int) = {srand, exit};
    finish[atoi(argv[5])](0); // @pointer
    return 0;
}
"#;

#[test]
fn differences_within_one_line_are_found_however_late() {
    let (scratch, source) = build("choices.c", CHOICES, &[]);
    let ternary = compare(&scratch, "./choices 9 1 0 0 0", "./choices 1 1 0 0 0");
    let ways = assert_diverges_at(&ternary, &source, "ternary");
    assert_ne!(ways["failing"]["way"], ways["passing"]["way"]);
    assert!(lines(&ternary["only_failing"]).is_empty());

    let pointer = compare(&scratch, "./choices 1 1 0 0 1", "./choices 1 1 0 0 0");
    assert_eq!(assert_diverges_at(&pointer, &source, "pointer")["failing"]["way"], "called exit");

    // Around the end of a token stream's first page, and far past it.
    for turns in (32_756..32_760).chain([3_000_000]) {
        let command = |turns: u32| format!("./choices 1 {turns} 0 0 0");
        let report = compare(&scratch, &command(turns + 1), &command(turns));
        let ways = assert_diverges_at(&report, &source, "loop");
        assert_eq!(ways["failing"]["way"], "ran more of this line");
    }
}

#[test]
fn a_crash_is_reported_at_the_line_that_the_other_run_got_past() {
    let (scratch, source) = build("choices.c", CHOICES, &[]);
    for (failing, marker) in [("./choices 1 1 1 0 0", "load"), ("./choices 1 1 0 1 0", "strlen")] {
        let report = compare(&scratch, failing, "./choices 1 1 0 0 0");
        let divergence = assert_diverges_at(&report, &source, marker);
        assert_eq!(divergence["cause"], "end");
        assert_eq!(divergence["failing"]["way"], "was killed by SIGSEGV");
        assert_eq!(divergence["passing"]["next"]["line"], marker_line(&source, marker) + 1);
    }
}

#[test]
fn without_debug_info_it_works_by_symbols_and_says_how_to_get_lines() {
    let (scratch, _) = build("choices.c", CHOICES, &["-g0"]);
    let report = compare(&scratch, "./choices 9 1 0 0 0", "./choices 1 1 0 0 0");
    assert_eq!(report["first_divergence"]["function"], "pick");
    assert_eq!(report["first_divergence"]["line"], Value::Null);
    let text = scratch.ttd(&["diff", "failing.ttd", "passing.ttd"]).run();
    text.expect_stdout("First divergence at pick+0x").expect_stderr("build with -g");
}

#[test]
fn symbols_and_sources_can_be_given_afterwards() {
    let (scratch, source) = build("choices.c", CHOICES, &["-Wl,--build-id"]);
    scratch.write("kept/choices.c", CHOICES);
    scratch.command("cp").args(["choices", "kept/unstripped"]).run().success();
    scratch.command("strip").arg("choices").run().success();
    let stripped = compare(&scratch, "./choices 9 1 0 0 0", "./choices 1 1 0 0 0");
    assert_eq!(stripped["first_divergence"]["binary"], "choices");

    let sources = format!("{}=kept", scratch.root().display());
    let report =
        diff(&scratch, &["failing.ttd", "passing.ttd", "--symbols=kept", "--sources", &sources]);
    let text = assert_diverges_at(&report, &source, "ternary")["text"].as_str().unwrap();
    assert!(text.starts_with("return n > 5"), "{text}");
}

#[test]
fn only_and_skip_change_what_is_own_code() {
    let scratch = Scratch::new();
    let library = scratch.write(
        "vendor/sign.c",
        "int sign(int n) {\n if (n < 0) // @sign\n return -1;\n return 1;\n}\n",
    );
    let main =
        "int sign(int);\nint main(int argc) {\n if (sign(argc - 2) < 0) // @test\n argc++;\n}\n";
    let main = scratch.write("app.c", main.replace("(int argc)", "(int argc, char **argv)"));
    scratch.compile_as("libsign.so", "vendor/sign.c", &["-shared", "-fPIC"]);
    scratch.compile("app.c", &["./libsign.so"]);
    assert_diverges_at(&compare(&scratch, "./app", "./app x"), &library, "sign");
    for filter in ["--skip=vendor", "--only=app.c"] {
        assert_diverges_at(&diff(&scratch, &["failing.ttd", "passing.ttd", filter]), &main, "test");
    }
    let nothing = scratch.ttd(&["diff", "failing.ttd", "passing.ttd", "--only=*.go"]).run();
    nothing.expect_status(2).expect_stderr("--only and --skip leave none");
}
