//! The ranking of suspects, and the what-if runs behind it.

use std::path::Path;

use serde_json::Value;

use super::{build, diff};
use crate::harness::{Scratch, marker_line};

const CURE: &str = "the run passes if this branch goes the other way";

/// Records one run for each line of `list`, and compares them.
pub fn rank(scratch: &Scratch, program: &[&str], list: &str, options: &[&str]) -> Value {
    scratch.write("list", list);
    let record = scratch.ttd(&["record", "--each", "list", "-o", "runs.ttd", "--"]);
    record.args(program).run().success();
    diff(scratch, &[options, &["--suspects", "99", "runs.ttd"]].concat())
}

/// A marked line's rank from 1, and its reasons.
#[track_caller]
pub fn suspect(report: &Value, source: &Path, marker: &str) -> (usize, String) {
    let suspects = report["suspects"].as_array().unwrap().iter();
    let found = (1..).zip(suspects).find(|(_, it)| it["line"] == marker_line(source, marker));
    let (rank, suspect) = found.unwrap_or_else(|| panic!("no @{marker} in {report:#}"));
    (rank, suspect["reasons"].to_string())
}

/// Every run takes the faulty branch both ways, so coverage cannot tell it from any other. After
/// it the program reads a file, allocates, and prints, which a what-if run has to get through.
const LEAP_YEARS: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int days(int year) {
    int extra = 0;
    if (year % 4 == 0 && year % 100 != 0) // @fault
        extra = 1;
    return 365 + extra;
}
static int offset(void) {
    char *text = calloc(1, 1 << 20);
    FILE *file = fopen("offset", "r");
    fread(text = realloc(text, 3 << 20), 1, 99, file);
    fclose(file);
    return atoi(text);
}
int main(int argc, char **argv) {
    if (strcmp(argv[1], "--help") == 0) // @dodge
        return 0;
    int total = days(1900) + days(1904) + days(1905) + days(atoi(argv[1]));
    total += offset();
    if (total != atoi(argv[2])) { // @check
        printf("got %d\n", total); // @report
        return 1;
    }
    return puts("ok") < 0;
}
"#;

const YEARS: &str = "2000 1469\n2004 1469\n2100 1468\n2001 1468";

#[test]
fn a_flip_that_mends_the_run_counts_and_one_that_dodges_the_check_does_not() {
    let (scratch, source) = build("leap.c", LEAP_YEARS, &["-w"]);
    scratch.write("offset", "7");
    let report = rank(&scratch, &["./leap"], YEARS, &[]);
    let (rank, reasons) = suspect(&report, &source, "fault");
    assert!(rank == 1 && reasons.contains(CURE), "{report:#}");
    for marker in ["check", "dodge", "report"] {
        let (other, reasons) = suspect(&report, &source, marker);
        assert!(other > rank && !reasons.contains(CURE), "@{marker}: {report:#}");
    }

    scratch.remove("offset");
    assert_eq!(diff(&scratch, &["--suspects", "99", "runs.ttd"])["suspects"], report["suspects"]);
    let without = diff(&scratch, &["--what-if", "0", "runs.ttd"]);
    assert!(!suspect(&without, &source, "fault").1.contains(CURE));
}

#[test]
fn a_what_if_run_reads_the_pages_of_a_large_file_that_the_recorded_run_read() {
    let mapping = r#"
        #include <fcntl.h>
        #include <sys/mman.h>
        static int mapped(void) {
            char *text = mmap(0, 8 << 20, PROT_READ, MAP_PRIVATE, open("offset", O_RDONLY), 0);
            return atoi(text + (5 << 20));
        }
        int main("#;
    let text = LEAP_YEARS.replace("int main(", mapping).replace("+= offset()", "+= mapped()");
    let (scratch, source) = build("leap.c", &text, &["-w"]);
    let mut contents = vec![0; 8 << 20];
    contents[5 << 20] = b'7';
    scratch.write("offset", contents);
    let report = rank(&scratch, &["./leap"], YEARS, &[]);
    assert!(suspect(&report, &source, "fault").1.contains(CURE), "{report:#}");
}

#[test]
fn a_what_if_run_touches_nothing_and_is_inconclusive_off_the_record() {
    let text = r#"
        #include <stdio.h>
        #include <stdlib.h>
        int main(int argc, char **argv) {
            if (atoi(argv[1]) > 0) // @branch
                return remove("precious") != 0;
            return 1;
        }"#;
    let (scratch, source) = build("remove.c", text, &[]);
    scratch.write("precious", "");
    rank(&scratch, &["./remove"], "0\n1", &[]);
    scratch.write("precious", "kept");
    let report = diff(&scratch, &["runs.ttd"]);
    assert_eq!(scratch.read("precious"), "kept");
    assert!(report["what_if"]["inconclusive"].as_u64() >= Some(1), "{report:#}");
    assert!(!suspect(&report, &source, "branch").1.contains(CURE));
}

#[test]
fn a_flip_is_followed_through_the_threads_of_a_rust_test() {
    let text = "fn half(n: u32) -> u32 {\n\
        if n > 9 { // @fault\n return 0;\n }\n n / 2\n}\n\
        #[test] fn small() { assert_eq!(half(4), 2) }\n\
        #[test] fn large() {\n assert_eq!(half(40), 20) // @check\n }\n";
    let (scratch, source) = build("half.rs", text, &["--test"]);
    let report = rank(&scratch, &["./half", "--test-threads=2"], "large\nsmall", &[]);
    let (rank, reasons) = suspect(&report, &source, "fault");
    assert!(rank == 1 && reasons.contains(CURE), "{report:#}");
    let mut suspects = report["suspects"].as_array().unwrap().iter();
    assert!(suspects.all(|it| it["line"] != marker_line(&source, "check")), "{report:#}");
}

#[test]
fn a_value_that_no_passing_run_had_points_at_a_fault_with_no_branch() {
    let text = r#"
        #include <stdlib.h>
        int main(int argc, char **argv) {
            int wanted = atoi(argv[2]);
            int day = atoi(argv[1]);
            int is_weekend = day / 6;
            int rate = 10 * is_weekend + 10; // @odd
            return rate != wanted;
        }"#;
    let (scratch, source) = build("rate.c", text, &[]);
    let report = rank(&scratch, &["./rate"], "13 10\n0 10\n5 10\n3 10", &[]);
    let (rank, reasons) = suspect(&report, &source, "odd");
    assert!(reasons.contains("`is_weekend` is 2 here, and 0 in passing runs"), "{report:#}");
    assert!(rank <= 3 && reasons.contains("`rate` is 30 there"), "{report:#}");
}

#[test]
fn wrong_output_is_mended_against_the_other_version() {
    let version = |limit| {
        format!(
            "#include <stdio.h>\nint main(int argc, char **argv) {{\n\
             const char *size = \"small\";\n int n = argc * {limit}; // @changed\n\
             if (n > 9) // @branch\n size = \"large\";\n puts(size);\n}}\n"
        )
    };
    let (scratch, source) = build("size.c", &version(10), &[]);
    super::record(&scratch, "good.ttd", "./size");
    scratch.write("size.c", version(1));
    scratch.compile("size.c", &[]);
    super::record(&scratch, "bad.ttd", "./size");
    let report = diff(&scratch, &["bad.ttd", "good.ttd"]);
    assert!(suspect(&report, &source, "branch").1.contains(CURE), "{report:#}");
    assert_eq!(suspect(&report, &source, "changed").0, 1, "{report:#}");
}

#[test]
fn tarantula_is_an_option() {
    let text = "int main(int argc, char **argv) {\n int n = 0;\n\
        if (argc > 1)\n n += 1; // @shared\n if (argc > 2)\n n += 2;\n return n == 3;\n}\n";
    let (scratch, source) = build("a.c", text, &[]);
    rank(&scratch, &["./a"], "a b\na", &[]);
    (1..=3).for_each(|n| super::record(&scratch, &format!("{n}.ttd"), "./a"));
    let score = |formula| {
        let traces = ["runs.ttd", "1.ttd", "2.ttd", "3.ttd"];
        let report =
            diff(&scratch, &[&["--value-budget", "0", "--formula", formula], &traces[..]].concat());
        let mut suspects = report["suspects"].as_array().unwrap().iter();
        let shared = suspects.find(|it| it["line"] == marker_line(&source, "shared")).unwrap();
        shared["evidence"]["coverage.line"].as_f64()
    };
    let ratio = score("tarantula").unwrap() / score("ochiai").unwrap();
    assert!((ratio - 0.8 / 0.5f64.sqrt()).abs() < 0.02, "{ratio}");
}
