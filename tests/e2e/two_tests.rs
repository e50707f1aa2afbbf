//! `ttd diff` on runs of two different tests, in one executable or in two.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::diff::{assert_diverges_at, compare, diff, record};
use crate::harness::{Scratch, marker_line};

const CART: &str = r#"
#[derive(Default)]
pub struct Cart {
    sum: u32,
}

impl Cart {
    pub fn add(&mut self, price: u32) {
        if price == 0 { // @free
            return;
        }
        self.sum += price;
    }

    pub fn total(&self) -> u32 {
        if self.sum > 100 { // @fault
            return self.sum * 9 / 10;
        }
        self.sum
    }
}

pub fn name() -> &'static str {
    "shop"
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Checkout(Cart);

    impl Drop for Checkout {
        fn drop(&mut self) {
            self.0.add(500);
            self.0.total();
        }
    }

    fn cart_of(prices: &[u32]) -> Cart {
        let mut cart = Cart::default();
        prices.iter().for_each(|price| cart.add(*price));
        cart
    }

    #[test]
    fn at_limit() {
        assert_eq!(cart_of(&[10]).total(), 10);
        let checkout = Checkout(cart_of(&[0, 100]));
        assert_eq!(checkout.0.total(), 90);
    }

    #[test]
    fn above() {
        let mut cart = Cart::default();
        cart.add(150);
        cart.add(50);
        assert_eq!(cart.total(), 180);
    }

    #[test]
    fn named() {
        assert_eq!(name(), "shop");
    }
}
"#;

const CART_API: &str = r#"
#[test]
fn large_order() {
    let mut cart = shop::Cart::default();
    cart.add(300);
    assert_eq!(cart.total(), 270);
}
"#;

const PRICE: &str = r#"
static int rate(int count) {
    if (count > 10) // @fault
        return 80;
    return 100;
}
int is_valid(int count) {
    if (count < 0) // @negative
        return 0;
    return 1;
}
int price(int count) {
    return count * 7 * rate(count);
}
"#;

const PRICE_TESTS: &str = r#"
#include <gtest/gtest.h>
extern "C" int price(int), is_valid(int);
static bool accepts(int count) { return count != 0 && is_valid(count); }
TEST(Price, AtLimit) {
    EXPECT_FALSE(accepts(0));
    EXPECT_FALSE(accepts(-1));
    EXPECT_EQ(price(10), 5600);
    EXPECT_EQ(price(3), 2100);
}
TEST(Price, Above) {
    EXPECT_TRUE(accepts(20));
    EXPECT_EQ(price(20), 11200);
}
"#;

/// The name and the two values of a divergence's first operand.
fn operand(divergence: &Value) -> [&str; 3] {
    ["name", "failing", "passing"].map(|it| divergence["operands"][0][it].as_str().unwrap())
}

#[track_caller]
fn assert_ends_at_fault(report: &Value, source: &Path, operands: [&str; 3]) {
    let fault = marker_line(source, "fault");
    assert_eq!(report["last_divergence"]["line"], fault, "{report:#}");
    assert_eq!(operand(&report["last_divergence"]), operands);
    assert_eq!(report["suspects"][0]["line"], fault, "{report:#}");
    assert_eq!(report["builds_differ"], false);
    assert!(!report.to_string().contains(r#""changed":true"#), "{report:#}");
}

pub fn rust_unit_tests() -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    let source = scratch.write("src/lib.rs", CART);
    scratch.compile_as("unit", "src/lib.rs", &["--test", "--crate-name=shop"]);
    record(&scratch, "failing.ttd", "./unit --exact tests::at_limit");
    (scratch, source)
}

#[test]
fn rust_tests_diverge_in_the_last_calls_before_the_failure_whatever_their_threads() {
    let (scratch, source) = rust_unit_tests();
    for threads in [1, 2] {
        let command = format!("./unit --exact tests::above --test-threads={threads}");
        record(&scratch, "passing.ttd", &command);
        let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
        assert_eq!(operand(assert_diverges_at(&report, &source, "free")), ["price", "0", "150"]);
        assert_ends_at_fault(&report, &source, ["self.sum", "100", "200"]);
        assert_eq!(report["region_count"], 2);
        let calls = json!({
            "failing_calls": 7, "passing_calls": 4, "matched_calls": 4, "unmatched_last_call": null
        });
        assert_eq!(report["two_tests"], calls);
    }
}

#[test]
fn tests_that_call_nothing_in_common_are_said_to() {
    let (scratch, source) = rust_unit_tests();
    record(&scratch, "passing.ttd", "./unit --exact tests::named");
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    assert_eq!((&report["same"], &report["first_divergence"]), (&json!(false), &Value::Null));
    assert_eq!(report["two_tests"]["matched_calls"], 0);
    assert_eq!(report["suspects"][0]["line"], marker_line(&source, "fault"), "{report:#}");
    let text = scratch.ttd(&["diff", "--what-if=0", "failing.ttd", "passing.ttd"]).run();
    text.expect_status(1).expect_stdout("The two tests call no function in common");
}

#[test]
fn a_unit_test_is_compared_with_an_integration_test() {
    let (scratch, source) = rust_unit_tests();
    scratch.write("tests/api.rs", CART_API);
    scratch.compile_as("libshop.rlib", "src/lib.rs", &["--crate-type=rlib", "--crate-name=shop"]);
    scratch.compile("tests/api.rs", &["--test", "--extern=shop=libshop.rlib"]);
    record(&scratch, "passing.ttd", "./api --exact large_order");
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    assert_ends_at_fault(&report, &source, ["self.sum", "100", "300"]);
    assert_eq!(report["suspects"][0]["fix"], "the run passes if `>` here is `>=`");
}

#[test]
fn a_dependency_that_runs_the_body_of_a_test_is_not_the_code_under_test() {
    let scratch = Scratch::new();
    let runner = "pub fn run(times: u32, body: &dyn Fn()) {\n for _ in 0..times { body() }\n}\n";
    scratch.write("registry/src/runner.rs", runner);
    let tests = r#"
        #[path = "../registry/src/runner.rs"]
        mod runner;
        #[test]
        fn hundred() {
            runner::run(1, &|| assert_eq!(Cart { sum: 100 }.total(), 90));
        }
        #[test]
        fn thousand() {
            runner::run(2, &|| assert_eq!(Cart { sum: 1000 }.total(), 900));
        }
    "#;
    let source = scratch.write("src/lib.rs", format!("{CART}{tests}"));
    scratch.compile_as("unit", "src/lib.rs", &["--test"]);
    let report = compare(&scratch, "./unit hundred", "./unit thousand");
    assert_diverges_at(&report, &source, "fault");
    assert_eq!(report["region_count"], 1);
}

#[test]
fn googletest_tests_diverge_in_the_code_under_test_and_not_in_their_helpers() {
    let scratch = Scratch::new();
    let source = scratch.write("price.c", PRICE);
    scratch.compile_as("price.o", "price.c", &["-c"]);
    scratch.write("unit.cc", PRICE_TESTS);
    scratch.compile("unit.cc", &["price.o", "-lgtest", "-lgtest_main"]);
    let [failing, passing] = ["AtLimit", "Above"].map(|it| format!("./unit --gtest_filter=*.{it}"));
    let report = compare(&scratch, &failing, &passing);
    assert_eq!(operand(assert_diverges_at(&report, &source, "negative")), ["count", "-1", "20"]);
    assert_ends_at_fault(&report, &source, ["count", "10", "20"]);
}

/// Builds and records `test_NAME`, which checks one price.
fn record_price_test(scratch: &Scratch, name: &str, check: &str, flags: &[&str]) {
    let text = format!(
        "#include <assert.h>\nint price(int);\nint main(void) {{\n  assert({check});\n}}\n"
    );
    scratch.write(&format!("test_{name}.c"), text);
    scratch.compile(format!("test_{name}.c"), flags);
    record(scratch, &format!("{name}.ttd"), &format!("./test_{name}"));
}

#[test]
fn a_fix_is_checked_against_other_test_executables_only_in_a_shared_library() {
    let scratch = Scratch::new();
    let source = scratch.write("price.c", PRICE);
    scratch.compile_as("price.o", "price.c", &["-c"]);
    scratch.compile_as("libprice.so", "price.c", &["-shared", "-fPIC"]);
    for (library, fix) in [
        ("price.o", "the run passes if `>` here is `>=`"),
        ("./libprice.so", "the run passes, and all 2 others still do, if `>` here is `>=`"),
    ] {
        record_price_test(&scratch, "limit", "price(10) == 5600", &[library]);
        record_price_test(&scratch, "above", "price(20) == 11200", &[library]);
        record_price_test(&scratch, "below", "price(2) == 1400", &[library]);
        let report = diff(&scratch, &["limit.ttd", "above.ttd"]);
        assert_ends_at_fault(&report, &source, ["count", "10", "20"]);

        let report = diff(&scratch, &["limit.ttd", "above.ttd", "below.ttd"]);
        assert_eq!(report["suspects"][0]["fix"], fix, "{report:#}");
        // The nearer test takes the same path, so only its argument differs.
        let first = &report["first_divergence"];
        assert_eq!((&first["name"], &first["passing_value"]), (&json!("count"), &json!("2")));
    }
}

#[test]
fn files_that_only_hold_tests_are_not_two_versions_of_one_file() {
    let scratch = Scratch::new();
    let source = scratch.write("price.c", PRICE);
    for (name, check) in [("limit", "price(10) == 5600"), ("above", "price(20) == 11200")] {
        let test = format!("void test_{name}(void) {{\n  assert({check});\n}}");
        let main = format!("int main(void) {{\n  test_{name}();\n}}");
        let text = format!("#include <assert.h>\nint price(int);\n{test}\n{main}\n");
        scratch.write(&format!("{name}.c"), text);
        scratch.compile(format!("{name}.c"), &["price.c"]);
    }
    let report = compare(&scratch, "./limit", "./above");
    assert_ends_at_fault(&report, &source, ["count", "10", "20"]);
}

#[test]
fn test_executables_of_other_code_are_refused_and_of_edited_code_are_two_builds() {
    let scratch = Scratch::new();
    scratch.write("price.c", PRICE);
    record_price_test(&scratch, "limit", "price(10) == 5600", &["price.c"]);
    scratch.write("length.c", "int length(const char *text) {\n  return *text ? 1 : 0;\n}\n");
    scratch
        .write("test_length.c", "int length(char *);\nint main(void) { return length(\"\"); }\n");
    scratch.compile("test_length.c", &["length.c"]);
    record(&scratch, "length.ttd", "./test_length");
    scratch.ttd(&["diff", "limit.ttd", "length.ttd"]).run().expect_status(2);

    scratch.write("price.c", PRICE.replace("count > 10", "count > 9"));
    record_price_test(&scratch, "edited", "price(10) == 5600", &["price.c"]);
    let report = diff(&scratch, &["limit.ttd", "edited.ttd"]);
    assert_eq!((&report["builds_differ"], &report["two_tests"]), (&json!(true), &Value::Null));
}

/// The code under test is in the tests' own file. `test_bit` and `test_flag` are not tests.
const ONE_FILE: &str = r#"
#include <assert.h>
#include <stdlib.h>
static int is_valid(int count) { return count >= 0; }
static int rate(int count) {
    if (count > 10) // @fault
        return 80;
    return 100;
}
static void test_limit(void) {
    for (int i = 0; i < 100000; i++) assert(is_valid(i));
    assert(rate(10) == 80);
}
static void test_above(void) {
    for (int i = 0; i < 70000; i++) assert(is_valid(i));
    assert(rate(20) == 80);
}
static int test_bit(int word) { return word & 1; }
static int test_flag(int word) { return word & 2; }
int main(int count, char **words) {
    int choice = atoi(words[1]);
    if (choice == 1) test_limit();
    if (choice == 2) test_above();
    return choice == 3 ? test_bit(choice) : test_flag(0); // @plain
}
"#;

#[test]
fn plain_test_functions_are_matched_over_many_calls_and_other_functions_are_no_tests() {
    let scratch = Scratch::new();
    let source = scratch.write("suite.c", ONE_FILE);
    scratch.compile("suite.c", &[]);
    record(&scratch, "failing.ttd", "./suite 1");
    record(&scratch, "passing.ttd", "./suite 2");
    let report = diff(&scratch, &["--what-if=0", "failing.ttd", "passing.ttd"]);
    assert_diverges_at(&report, &source, "fault");
    assert_eq!(report["two_tests"]["matched_calls"], 70_001);

    let report = compare(&scratch, "./suite 3", "./suite 4");
    assert_diverges_at(&report, &source, "plain");
    assert_eq!(report["two_tests"], Value::Null);
}
