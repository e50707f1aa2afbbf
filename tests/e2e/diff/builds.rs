//! Runs of two builds of a program, as when it is edited between two recordings.

use super::*;

const TAX: &str = "
static int tax(int price) {
    if (price > 100) // @threshold
        return price / 5; // @high
    return price / 10; // @low
}
";

const DISCOUNT: &str = "
static int discount(int price) {
    int off = 0;
    while (off < price / 20)
        off++;
    return off;
}
";

const MAIN: &str = r#"
int main(int argc, char **argv) {
    int price = atoi(argv[1]);
    price += tax(price) - discount(price);
    printf("%d\n", price); // @print
    return 0;
}
"#;

fn program(parts: &[&str]) -> String {
    format!("#include <stdio.h>\n#include <stdlib.h>\n{}", parts.concat())
}

/// Writes, builds and records one version, over whatever was there.
fn record_version(scratch: &Scratch, name: &str, text: &str, trace: &str, input: &str) -> PathBuf {
    let source = scratch.write(name, text);
    scratch.compile_as("shop", name, &[]);
    record(scratch, trace, &format!("./shop {input}"));
    source
}

#[test]
fn moved_and_renumbered_code_is_no_difference() {
    let scratch = Scratch::new();
    record_version(&scratch, "shop.c", &program(&[TAX, DISCOUNT, MAIN]), "passing.ttd", "100");
    let moved =
        program(&["\n// A comment.\nint unused(void) { return 1; }\n", DISCOUNT, TAX, MAIN]);
    for name in ["shop.c", "elsewhere/renamed.c"] {
        let source = record_version(&scratch, name, &moved, "failing.ttd", "100");
        let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
        assert_same(&report);
        assert_eq!(report["builds_differ"], true);
        record(&scratch, "failing.ttd", "./shop 101");
        assert_diverges_at(&diff(&scratch, &["failing.ttd", "passing.ttd"]), &source, "threshold");
    }
}

#[test]
fn an_edited_condition_is_where_the_runs_part() {
    let scratch = Scratch::new();
    record_version(&scratch, "shop.c", &program(&[TAX, DISCOUNT, MAIN]), "old.ttd", "100");
    let edited = program(&["\n\n", DISCOUNT, &TAX.replace("> 100", ">= 100"), MAIN]);
    let source = record_version(&scratch, "shop.c", &edited, "new.ttd", "100");
    // This run is nearer, but the other build's run of the same input is the one to compare.
    record(&scratch, "near.ttd", "./shop 200");
    let report = diff(&scratch, &["new.ttd", "near.ttd", "old.ttd"]);
    assert_eq!(report["passing"]["trace"], "old.ttd");
    assert_eq!(assert_diverges_at(&report, &source, "threshold")["changed"], true);
    assert_eq!(lines(&report["only_failing"]), marked(&source, &["threshold", "high"]));
    assert_eq!(report["only_passing"][1]["text"], "return price / 10; // @low");
}

#[test]
fn an_edit_that_leaves_the_path_alone_is_still_shown() {
    let scratch = Scratch::new();
    record_version(&scratch, "shop.c", &program(&[TAX, DISCOUNT, MAIN]), "old.ttd", "50");
    let edited = program(&[TAX, DISCOUNT, &MAIN.replace("\", price)", "\", price * 2 + 1)")]);
    let source = record_version(&scratch, "shop.c", &edited, "new.ttd", "50");
    let report = diff(&scratch, &["new.ttd", "old.ttd"]);
    assert_eq!((&report["same"], &report["first_divergence"]), (&false.into(), &Value::Null));
    assert_eq!(lines(&report["only_failing"]), marked(&source, &["print"]));
}

#[test]
fn pairing_without_the_true_source_comes_with_a_warning() {
    let scratch = Scratch::new();
    scratch.write("shop.c", program(&[TAX, DISCOUNT, MAIN]));
    scratch.compile_as("old", "shop.c", &[]);
    scratch.write("shop.c", program(&["\n\n\n", DISCOUNT, TAX, MAIN]));
    scratch.compile_as("new", "shop.c", &[]);
    scratch.command("touch").args(["-d", "1 hour ago", "old"]).run().success();
    assert_same(&compare(&scratch, "./new 50", "./old 50"));
    scratch.ttd(&["diff", "failing.ttd", "passing.ttd"]).run().expect_stderr("may be wrong");
}

#[test]
fn builds_without_lines_pair_by_symbols_or_are_refused() {
    let scratch = Scratch::new();
    scratch.write("old.c", program(&[TAX, DISCOUNT, MAIN]));
    scratch.write("new.c", program(&[DISCOUNT, &TAX.replace("> 100", "> 99"), MAIN]));
    for source in ["old.c", "new.c"] {
        scratch.compile(source, &["-g0"]);
    }
    assert_same(&compare(&scratch, "./new 50", "./old 50"));
    assert_eq!(compare(&scratch, "./new 100", "./old 100")["first_divergence"]["function"], "tax");

    scratch.command("strip").args(["old", "new"]).run().success();
    record(&scratch, "new.ttd", "./new 100");
    record(&scratch, "old.ttd", "./old 100");
    let refusal = scratch.ttd(&["diff", "new.ttd", "old.ttd"]).run();
    refusal.expect_status(2).expect_stderr("different binaries");
}
