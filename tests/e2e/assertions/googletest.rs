//! googletest and googlemock, from libraries with no debug info.

use super::Suite;

fn check_failures(optimisation: &str) -> Suite {
    let flags = [optimisation, "-lgmock", "-lgtest", "-lgtest_main"];
    let suite = Suite::in_cpp("googletest.cc", &flags, |tests| format!("--gtest_filter={tests}*"));
    suite.expect_no_failure("Passes");
    // An expected failure, a death test and a skip come first, and other failures follow.
    suite.expect_failure("", "assertion", "number", &["5600", "price(10)", "7000"]);
    suite.expect_origin(["the actual value", "7000"], "total", &[]);
    suite.expect_failure("Fails.Text", "assertion", "text", &["box:4pcs", "box:3pcs", "for three"]);
    suite.expect_origin(["actual[4]", "'4'"], "digit", &["prefix", "suffix"]);
    suite.expect_failure("Fails.CString", "assertion", "c-string", &["box:4pcs"]);
    suite.expect_origin(["actual[4]", "'4'"], "digit", &["prefix", "suffix"]);
    suite.expect_failure("Fails.List", "assertion", "list", &["{ 5, 12, 13 }"]);
    suite.expect_origin(["actual[1]", "12"], "medium", &["small", "large"]);
    suite.expect_failure("Fails.Truth", "assertion", "truth", &["price(10) < 6000"]);
    suite.expect_in_slice("total");
    suite.expect_failure("Fails.NeverCalled", "assertion", "never", &["never called"]);
    suite.expect_failure("Fails.WrongCall", "assertion", "wrong-call", &["charge(7000)"]);
    suite.expect_failure("Fails.Throws", "exception", "throw", &["no such shelf"]);
    suite
}

#[test]
fn unoptimised() {
    let suite = check_failures("-O0");
    suite.expect_failure(
        "Fails.Fields",
        "assertion",
        "fields",
        &["parcel(4)", ".height: 20 against 16"],
    );
    suite.expect_origin(["actual.height", "20"], "height", &["width", "weight"]);
    suite.expect_failure("Fails.Matcher", "assertion", "matcher", &["element #1"]);
    suite.expect_origin(["the actual value", "{5, 12, 13}"], "medium", &[]);
    let passing = ["Passes.Few", "Passes.Many", "Passes.One"];
    assert_eq!(suite.expect_price_first("Fails.Number", &passing)["failure"]["kind"], "assertion");
    suite.expect_price_first("Fails.WrongCall", &passing);
}

#[test]
fn optimised() {
    check_failures("-O2");
}
