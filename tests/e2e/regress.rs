//! `ttd regress` on the samples, each of which has a `regression.sed` that makes its new version.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::harness::{Outcome, Scratch, marker_line};

/// Builds `base/program` and `new/program`, and gives the source of the second.
pub fn build_versions(sample: &str, flags: &[&str]) -> (Scratch, PathBuf) {
    let (scratch, (folder, _)) = (Scratch::new(), sample.split_once('.').unwrap());
    for name in [sample, "regression.sed"] {
        scratch.copy_in(&format!("samples/{folder}/{name}"));
    }
    let edited = scratch.command("sed").args(["-f", "regression.sed", sample]).run().success();
    scratch.write(&format!("base/{sample}"), scratch.read(sample));
    let source = scratch.write(&format!("new/{sample}"), edited.stdout);
    for version in ["base", "new"] {
        scratch.compile_as(format!("{version}/program"), format!("{version}/{sample}"), flags);
    }
    (scratch, source)
}

/// Also records the sample's tests, as `base.ttd` and `new.ttd`.
pub fn record_versions(sample: &str, flags: &[&str]) -> (Scratch, PathBuf) {
    let (scratch, source) = build_versions(sample, flags);
    scratch.copy_in(&format!("samples/{}/tests.txt", sample.split_once('.').unwrap().0));
    for version in ["base", "new"] {
        record_list(&scratch, "tests.txt", &format!("{version}.ttd"), version);
    }
    (scratch, source)
}

fn record_list(scratch: &Scratch, list: &str, trace: &str, version: &str) {
    let program = format!("{version}/program");
    scratch.ttd(&["record", "--each", list, "-o", trace, "--", &program]).run().success();
}

fn regress(scratch: &Scratch, flags: &[&str]) -> Outcome {
    scratch.ttd(&["regress", "base.ttd", "new.ttd"]).args(flags).run()
}

fn anomalies(report: &Value) -> &[Value] {
    report["anomalies"].as_array().unwrap()
}

#[test]
fn the_papers_figure_gives_its_chain() {
    let (scratch, source) = record_versions("salaries.cpp", &[]);
    let report = regress(&scratch, &["--json"]).expect_status(1).json();
    assert_eq!(report["changed"], json!(["WorkersMap::getSalary"]));
    let neighbours =
        ["getAverageSalary", "getSalary", "isWorker"].map(|it| format!("WorkersMap::{it}"));
    assert_eq!(report["monitored"], json!(neighbours));
    let find = |expected: &str| {
        let index = anomalies(&report).iter().position(|it| it["expected"] == expected);
        index.map(|it| (it, &anomalies(&report)[it])).unwrap_or_else(|| panic!("{report:#}"))
    };
    let ((first, salary), (second, total)) =
        (find("salary >= 0"), find("totalSalary never falls within a call"));
    assert!(first < second && second < 5, "{report:#}");
    assert_eq!((&salary["observed"], &salary["tentative"]), (&json!("salary = -1"), &json!(false)));
    assert_eq!(salary["line"], marker_line(&source, "test"));
    assert_eq!(salary["stack"][1]["function"], "main");
    assert_eq!(total["observed"], "totalSalary = 999, down from 1000");
    assert_eq!(total["line"], marker_line(&source, "count"));

    let [trace, position] = ["trace", "position"].map(|it| salary[it].as_str().unwrap());
    let shown = scratch.ttd(&["show", "--json", trace, position, "salary"]).run().success().json();
    assert_eq!(shown["values"]["salary"], "-1");
    assert_eq!(regress(&scratch, &["--json"]).json(), report, "a second report differs");

    let text = regress(&scratch, &["--model", "getSalary$"]).expect_status(1).stdout;
    assert!(
        text.contains("expected  salary >= 0")
            && text.contains("The model of WorkersMap::getSalary"),
        "{text}"
    );
    let fewer = regress(&scratch, &["--json", "--remove", "Average", "--add", "^main$"]).json();
    assert_eq!(fewer["monitored"], json!([neighbours[1], neighbours[2], "main"]));

    let diff = scratch.ttd(&["diff", "--json", "new.ttd", "base.ttd:1", "base.ttd"]).run().json();
    assert!(
        diff["suspects"][0]["reasons"].to_string().contains("an anomaly"),
        "{:#}",
        diff["suspects"]
    );
}

#[test]
fn optimised_code_is_monitored_too() {
    let (scratch, _) = record_versions("salaries.cpp", &["-O1", "-fno-inline"]);
    let report = regress(&scratch, &["--json"]).expect_status(1).json();
    assert!(anomalies(&report).iter().any(|it| it["observed"] == "salary = -1"), "{report:#}");
}

#[test]
fn a_skipped_call_is_found_by_sequence_alone() {
    let (scratch, source) = record_versions("turnstile.c", &[]);
    regress(&scratch, &[]).expect_status(2).expect_stderr("ttd: no run of the new version fails; if the regression is wrong output, add --compare-output\n");
    let report = regress(&scratch, &["--json", "--compare-output"]).expect_status(1).json();
    let [anomaly] = anomalies(&report) else { panic!("{report:#}") };
    let [chime, end] = ["chime", "end"].map(|it| marker_line(&source, it));
    assert_eq!((&anomaly["kind"], &anomaly["line"]), (&json!("sequence"), &json!(end)));
    assert!(
        anomaly["expected"].as_str().unwrap().starts_with(&format!("line {chime} after")),
        "{anomaly}"
    );
}

#[test]
fn a_wrong_number_is_found_by_values_alone() {
    let (scratch, source) = record_versions("discount.rs", &[]);
    let report = regress(&scratch, &["--json", "--compare-output"]).expect_status(1).json();
    assert!(anomalies(&report).iter().all(|it| it["kind"] == "value"), "{report:#}");
    let share = anomalies(&report).iter().find(|it| it["observed"] == "share = -2").unwrap();
    assert_eq!(share["expected"], "share >= 0");
    assert_eq!(share["line"], marker_line(&source, "total"));
}

#[test]
fn what_a_passing_run_of_the_new_version_does_too_is_dropped() {
    let (scratch, _) = record_versions("salaries.cpp", &[]);
    // With one stranger and no worker, the wrong salary happens to give the right average.
    scratch.write("more.txt", scratch.read("tests.txt") + "-1 x\n");
    record_list(&scratch, "more.txt", "new.ttd", "new");
    let report = regress(&scratch, &["--json"]).expect_status(1).json();
    let expected =
        Vec::from_iter(anomalies(&report).iter().map(|it| it["expected"].as_str().unwrap()));
    assert!(!expected.contains(&"salary >= 0"), "{expected:?}");
    assert!(expected.contains(&"totalSalary never falls within a call"), "{expected:?}");
}

#[test]
fn nothing_to_go_on_is_never_a_clean_bill() {
    let (scratch, _) = record_versions("salaries.cpp", &[]);
    let refusal = |base: &str, new: &str, words: &str| {
        let outcome = scratch.ttd(&["regress", base, new]).run().expect_status(2);
        assert!(outcome.stdout.is_empty() && outcome.stderr.contains(words), "{outcome}");
    };
    refusal("new.ttd", "new.ttd", "identical");
    refusal("base.ttd:2", "new.ttd", "too few passing runs");
    refusal("base.ttd", "new.ttd:2", "no run of the new version fails");
    scratch.write("copy/salaries.cpp", scratch.read("new/salaries.cpp"));
    scratch.compile_as("copy/program", "copy/salaries.cpp", &[]);
    record_list(&scratch, "tests.txt", "copy.ttd", "copy");
    refusal("copy.ttd", "new.ttd", "identical in their sources");
    scratch.command("strip").args(["-g", "base/program"]).run().success();
    record_list(&scratch, "tests.txt", "bare.ttd", "base");
    refusal("bare.ttd", "new.ttd", "the base has no debug info");
    let silent = regress(&scratch, &["--remove", "Salary"]).expect_status(0);
    assert!(silent.stdout.contains("The failure is not explained"), "{silent}");
}
