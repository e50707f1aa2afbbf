use serde_json::Value;

use super::{build, run_on};
use crate::harness::{Outcome, Scratch, marker_line};
use crate::regress::build_versions;

fn explain(scratch: &Scratch, words: &str) -> Outcome {
    scratch.ttd(&["explain", "-o", "found"]).args(words.split(' ')).run()
}

fn found(scratch: &Scratch, words: &str) -> Value {
    explain(scratch, &format!("--json {words}")).success().json()
}

#[test]
fn darwins_figure_blames_the_changed_branch() {
    let (scratch, source) = build_versions("figure6.c", &[]);
    scratch.write("one", "1\n");
    let report = found(&scratch, "--old base/program --new new/program --stdin one");
    let number: i32 = scratch.read("found/stdin").trim().parse().unwrap();
    assert!(![0, 1].contains(&number), "{number}");
    assert_eq!(report["branch"]["line"], marker_line(&source, "branch"));
    assert_eq!([&report["branch"]["version"], &report["outcome"]], ["new", "passes"]);
    assert_eq!(report["effort"]["approximations"], serde_json::json!([]));
    run_on(&scratch, "new/program", &report).expect_output_of(&run_on(
        &scratch,
        "base/program",
        &report,
    ));
    let diff =
        scratch.ttd(&["diff", "--json", "found/failing.ttd", "found/passing.ttd"]).run().json();
    assert_eq!(diff["first_divergence"]["line"], report["branch"]["line"]);

    // The other way round, the new version lacks a branch.
    let text =
        explain(&scratch, "--old new/program --new base/program --stdin one").success().stdout;
    assert!(text.starts_with("The old version's branch at figure6.c:13 in main"), "{text}");
    scratch.write("two", "2\n");
    explain(&scratch, "--old base/program --new new/program --stdin two")
        .expect_status(2)
        .expect_stderr("the versions agree on this input");
}

#[test]
fn the_versions_may_be_two_languages() {
    let scratch = Scratch::new();
    let text = "int main(int argc, char **argv) {
        int year = strtol(argv[1], NULL, 10);
        puts(year % 4 ? \"common\" : \"leap\");
    }";
    build(&scratch, "old", text, &["-O2"]);
    let text = "fn main() {
        let year: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
        let mut is_leap = year % 4 == 0;
        if year % 100 == 0 { // @century
            is_leap = false;
        }
        println!(\"{}\", if is_leap { \"leap\" } else { \"common\" });
    }";
    let source = scratch.write("new.rs", text);
    scratch.compile("new.rs", &[]);
    let report = found(&scratch, "--old ./old --new ./new -- 2000");
    assert_eq!(report["branch"]["line"], marker_line(&source, "century"), "{report:#}");
    run_on(&scratch, "./new", &report).expect_output_of(&run_on(&scratch, "./old", &report));
}

#[test]
fn two_libraries_are_chosen_by_the_environment_and_a_file_varies() {
    let scratch = Scratch::new();
    let library =
        "int price(const char *item) {\n if (isupper(item[0])) return 5; EXTRA\n return 1;\n}";
    let shared = ["-shared", "-fPIC"];
    build(&scratch, "old/libprice.so", &library.replace("EXTRA", ""), &shared);
    let source = build(
        &scratch,
        "new/libprice.so",
        &library.replace("EXTRA", "\n if (!memcmp(item + 1, \"ear\", 3)) return 9; // @extra"),
        &shared,
    );
    let text = "int price(const char *);
        int main(int argc, char **argv) {
            char item[32];
            printf(\"%d\\n\", price(fgets(item, sizeof item, fopen(argv[1], \"r\"))));
        }";
    build(&scratch, "shop", text, &["-Lold", "-lprice"]);
    scratch.write("lists/order", "pear\n");
    let report = found(
        &scratch,
        "--new ./shop --old-env LD_LIBRARY_PATH=old --new-env LD_LIBRARY_PATH=new --vary file:lists/order -- lists/order",
    );
    assert_eq!(report["branch"]["line"], marker_line(&source, "extra"), "{report:#}");
    assert_eq!(report["input"]["args"][0], report["input"]["files"][0]);
    let order = scratch.read(report["input"]["files"][0].as_str().unwrap());
    assert_eq!(order.chars().zip("pear\n".chars()).filter(|(a, b)| a != b).count(), 1, "{order}");
    assert_eq!(scratch.read("lists/order"), "pear\n");
}

#[test]
fn with_one_version_the_nearest_input_that_does_not_crash_is_found() {
    let scratch = Scratch::new();
    let text = "int main(int argc, char **argv) {
        int total = atoi(argv[1]), parts = atoi(argv[2]) - 20;
        printf(\"%d\\n\", total / parts); // @divide
    }";
    let source = build(&scratch, "share", text, &[]);
    let report = found(&scratch, "--new ./share -- 100 20");
    assert_eq!(report["branch"]["line"], marker_line(&source, "divide"));
    assert_eq!(report["candidates"][0]["bytes_changed"], 1);
    assert_eq!(report["input"]["args"][0], "100");
    run_on(&scratch, "./share", &report).success();

    let none = explain(&scratch, "--json --new ./share --vary arg:1 --time 3 -- 100 20")
        .expect_status(1)
        .json();
    assert!(none["input"].is_null() && none["branch"].is_null(), "{none:#}");
}

#[test]
fn a_branch_behind_floating_point_is_found_by_comparing_the_runs() {
    let scratch = Scratch::new();
    let text = "int main(int argc, char **argv) {
        int weight = argv[1][0] - '0', parcels = 0;
        if (weight & 1)
            parcels++;
        double cost = weight * 1.5;
        if (cost == 4.5) // @cost
            parcels = -1;
        if (parcels < 0)
            abort();
        return 0;
    }";
    let source = build(&scratch, "post", text, &[]);
    let report = found(&scratch, "--new ./post -- 3");
    assert_eq!(report["branch"]["line"], marker_line(&source, "cost"), "{report:#}");
    assert_eq!(report["effort"]["approximations"][0]["what"], "the instruction cvtsi2sd");
}

#[test]
fn what_is_missing_is_named() {
    let scratch = Scratch::new();
    for (words, complaint) in [
        ("--new false --solver no-such-solver -- 1", "apt install z3"),
        ("--new ./absent -- 1", "cannot run ./absent"),
        ("--new false --vary arg:2 -- 1", "there is no arg:2"),
        ("--new false --stdin absent", "cannot read absent"),
        ("--new false", "inputs to vary"),
        ("--new true -- 1", "does not fail"),
    ] {
        explain(&scratch, words).expect_status(2).expect_stderr(complaint);
    }
}

#[test]
fn an_input_on_which_both_versions_fail_is_no_success() {
    let scratch = Scratch::new();
    let text = "int main(int argc, char **argv) {
        int boxes = argv[1][0] > LIMIT ? 2 : 1;
        if (argv[1][0] != '5') boxes += 10;
        printf(\"%d\\n\", boxes);
        return boxes != argv[2][0] - '0';
    }";
    build(&scratch, "old", text, &["-DLIMIT='5'"]);
    build(&scratch, "new", text, &["-DLIMIT='4'"]);
    // With 7 expected, the old version fails on the first input too.
    for expected in ["1", "7"] {
        let words = format!("--json --old ./old --new ./new --vary arg:1 --time 5 -- 5 {expected}");
        let report = explain(&scratch, &words).expect_status(1).json();
        assert!(report["outcome"] == "agrees" && report["traces"]["passing"].is_null(), "{report}");
        assert!(!scratch.path("found/passing.ttd").exists());
        run_on(&scratch, "./new", &report).expect_status(1);
    }
}
