//! Catch2, from a library with no debug info, and doctest, which is compiled with the tests.

use super::Suite;

fn catch2(optimisation: &str) -> Suite {
    let flags = [optimisation, "-DFRAMEWORK=<catch2/catch.hpp>", "-lCatch2WithMain"];
    Suite::in_cpp("macros.cc", &flags, |tests| format!("{tests}*"))
}

fn doctest(optimisation: &str) -> Suite {
    let flags =
        [optimisation, "-DFRAMEWORK=<doctest/doctest.h>", "-DDOCTEST_CONFIG_IMPLEMENT_WITH_MAIN"];
    Suite::in_cpp("macros.cc", &flags, |tests| format!("--test-case={tests}*"))
}

fn check_failures(suite: &Suite) {
    suite.expect_no_failure("passes");
    // A test that may fail and a warning come first, and a crash comes last.
    suite.expect_failure("", "assertion", "number", &["CHECK( 5600 == price(10) )", "== 7000"]);
    suite.expect_in_slice("total");
    suite.expect_failure("fails text", "assertion", "text", &["REQUIRE(", "box:4pcs"]);
    suite.expect_in_slice("digit");
    suite.expect_failure("fails list", "assertion", "list", &["expected == sizes(4)"]);
    suite.expect_in_slice("medium");
    suite.expect_failure("fails outright", "assertion", "outright", &["too dear"]);
    suite.expect_in_slice("total");
    suite.expect_failure("fails throws", "exception", "throw", &["no such shelf"]);
    suite.expect_failure("fails escapes", "exception", "throw", &["no such shelf"]);
    suite.expect_failure("fails crash", "signal", "crash", &["SIGSEGV"]);
}

fn check_operands(suite: &Suite) {
    suite.record("run.ttd", "fails number");
    suite.expect_origin(["the actual value", "7000"], "total", &[]);
    suite.record("run.ttd", "fails text");
    suite.expect_origin(["actual[4]", "'4'"], "digit", &["prefix", "suffix"]);
    suite.record("run.ttd", "fails list");
    suite.expect_origin(["actual[1]", "12"], "medium", &["small", "large"]);
}

fn check_ranking(suite: &Suite) {
    suite.expect_price_first("fails number", &["passes few", "passes many", "passes one"]);
}

#[test]
fn catch2_unoptimised() {
    let suite = catch2("-O0");
    check_failures(&suite);
    check_operands(&suite);
    check_ranking(&suite);
}

#[test]
fn catch2_optimised() {
    let suite = catch2("-O2");
    check_failures(&suite);
    check_operands(&suite);
}

#[test]
fn doctest_unoptimised() {
    let suite = doctest("-O0");
    check_failures(&suite);
    check_operands(&suite);
    check_ranking(&suite);
}

/// Here gcc's debug info loses an operand, so `why` follows the outcome of the comparison.
#[test]
fn doctest_optimised() {
    check_failures(&doctest("-O2"));
}
