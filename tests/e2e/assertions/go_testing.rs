//! Go's `testing` package, and testify.

use super::Suite;

/// Where Debian's packages put Go libraries.
const LIBRARIES: &str = "/usr/share/gocode";

fn check_failures(flags: &[&str]) -> Suite {
    let suite =
        Suite::new("go/shop_test.go", "go/shop.go", |tests| format!("-test.run=Test{tests}"));
    let build =
        suite.scratch.command("go").args(["test", "-c", "-vet=off", "-o", "suite"]).args(flags);
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/go-cache");
    build.env("GO111MODULE", "off").env("GOPATH", LIBRARIES).env("GOCACHE", cache).run().success();

    suite.expect_no_failure("Passes");
    // A panic that is recovered from and a failure of another `T` come first, and a panic comes last.
    suite.expect_failure("", "assertion", "number", &["Price(10) = 7000, want 5600"]);
    suite.expect_in_slice("total");
    suite.expect_failure("FailsHelper", "assertion", "helper", &["is 7000, not 5600"]);
    suite.expect_failure("FailsSilently", "assertion", "silently", &[]);
    suite.expect_failure("FailsList", "assertion", "list", &["[5 12 13]"]);
    suite.expect_origin(["the actual value", "12"], "medium", &["small", "large"]);
    suite.expect_failure("FailsText", "assertion", "text", &["got box:4pcs"]);
    suite.expect_origin(["actual[4]", "'4'"], "digit", &["prefix"]);
    suite.expect_failure("FailsAssert", "assertion", "assert", &["expected: 5600", "7000"]);
    suite.expect_origin(["the actual value", "7000"], "total", &[]);
    suite.expect_failure("FailsRequire", "assertion", "require", &["[]int{5, 12, 13}", "for four"]);
    suite.expect_origin(["the actual value", "12"], "medium", &["small", "large"]);
    suite.expect_failure("FailsIndex", "panic", "index", &["index out of range [2] with length 2"]);
    suite.expect_failure("FailsNil", "panic", "nil", &["nil pointer dereference"]);
    suite
}

#[test]
fn unoptimised() {
    let suite = check_failures(&["-gcflags=-N -l"]);
    for failing in ["FailsHelper", "FailsAssert"] {
        suite.expect_price_first(failing, &["PassesFew", "PassesMany", "PassesOne"]);
    }
}

#[test]
fn optimised() {
    check_failures(&[]);
}
