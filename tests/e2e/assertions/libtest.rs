//! Rust's test harness, with the tests in the same file as the code.

use super::Suite;
use crate::harness::marker_line;

fn check_failures(optimisation: &str) -> Suite {
    let suite = Suite::new("libtest.rs", "libtest.rs", |tests| format!("checks::{tests}"));
    suite.scratch.compile_as("suite", &suite.tests, &["--test", optimisation]);
    suite.expect_no_failure("a_passes");
    suite.expect_failure("fails_a_number", "panic", "number", &["left: 5600", "right: 7000"]);
    suite.expect_origin(["the actual value", "7000"], "total", &[]);
    suite.expect_failure("fails_list", "panic", "list", &["[5, 12, 13]"]);
    suite.expect_origin(["actual[1]", "12"], "medium", &["small", "large"]);
    suite.expect_failure("fails_with_error", "assertion", "error", &["no shelf 3"]);
    suite.expect_in_slice("shelf");
    suite.expect_failure("fails_to_panic", "assertion", "calm", &["should have panicked"]);

    // The tests run in the order of their names, and an expected panic comes first.
    for (skipped, marker) in [("none", "number"), ("number", "list"), ("fails_a,list", "calm")] {
        let skips = Vec::from_iter(skipped.split(',').map(|name| format!("--skip={name}")));
        let command = suite.scratch.record("all.ttd", &["./suite", "--test-threads=1"]).args(skips);
        command.env_remove("RUST_BACKTRACE").run().expect_status(101);
        let shown = suite.scratch.ttd(&["show", "all.ttd", "--json"]).run().success().json();
        assert_eq!(shown["line"], marker_line(&suite.tests, marker), "{shown:#}");
    }
    suite
}

#[test]
fn unoptimised() {
    let suite = check_failures("-Copt-level=0");
    let report = suite.expect_price_first("fails_a_number", &["passes_few", "passes_many"]);
    let last_of_code = marker_line(&suite.tests, "shelf");
    for suspect in report["suspects"].as_array().unwrap() {
        assert!(suspect["line"].as_u64().unwrap() < last_of_code.into(), "{suspect:#}");
    }
}

#[test]
fn optimised() {
    check_failures("-Copt-level=2");
}
