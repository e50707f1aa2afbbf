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
    assert_eq!(
        (&report["region_count"], &report["first_divergence"]["kind"]),
        (&0.into(), &"value".into())
    );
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

#[test]
fn a_function_that_moved_to_another_file_or_out_of_its_caller_is_no_difference() {
    let scratch = Scratch::new();
    record_version(&scratch, "shop.c", &program(&[TAX, DISCOUNT, MAIN]), "passing.ttd", "100");
    let tax = scratch.write("tax.c", format!("// Moved here.\n{}", TAX.replace("static ", "")));
    scratch.write("shop.c", program(&["int tax(int);\n", DISCOUNT, MAIN]));
    scratch.compile("shop.c", &[tax.to_str().unwrap()]);
    record(&scratch, "failing.ttd", "./shop 100");
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    assert_eq!(report["first_divergence"], Value::Null, "{report:#}");
    assert_eq!(report["only_failing"][0]["text"], "int tax(int price) {");
    assert_eq!(lines(&report["only_failing"]).len(), 1);
    record(&scratch, "failing.ttd", "./shop 101");
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    assert_eq!(assert_diverges_at(&report, &tax, "threshold")["changed"], false);

    let body = "    int off = 0;\n    while (off < price / 20)\n        off++;\n    return off;\n";
    let split = format!(
        "static int rebate(int price) {{\n{body}}}\nstatic int discount(int price) {{\n return rebate(price);\n}}\n"
    );
    record_version(&scratch, "shop.c", &program(&[TAX, &split, MAIN]), "failing.ttd", "100");
    assert_eq!(diff(&scratch, &["failing.ttd", "passing.ttd"])["region_count"], 0);
}

#[test]
fn a_file_with_another_name_and_no_function_in_common_pairs_by_its_text() {
    let scratch = Scratch::new();
    for (trace, header, name) in
        [("passing.ttd", "tax.h", "tax"), ("failing.ttd", "duty.h", "duty")]
    {
        scratch.write(header, TAX.replace("tax", name));
        let include = format!("#include \"{header}\"\n#define tax {name}\n");
        record_version(&scratch, "shop.c", &program(&[&include, DISCOUNT, MAIN]), trace, "100");
    }
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    assert_eq!(
        (&report["region_count"], lines(&report["only_failing"]).len()),
        (&0.into(), 1),
        "{report:#}"
    );
}

#[test]
fn the_changed_part_may_be_a_shared_library() {
    let scratch = Scratch::new();
    let library = |folder: &str, text: &str| {
        let source = scratch.write(&format!("{folder}/tax.c"), text.replace("static ", ""));
        scratch.compile_as(format!("{folder}/libtax.so"), &source, &["-shared", "-fPIC"]);
        source
    };
    library("old", TAX);
    let edited =
        library("new", &format!("\n\n{}", TAX.replace("> 100", ">= 100").replace("/ 10", "/ 9")));
    scratch.write("shop.c", program(&["int tax(int);\n", DISCOUNT, MAIN]));
    scratch.compile("shop.c", &["-Lold", "-ltax"]);
    let compare = |input: &str| {
        for version in ["old", "new"] {
            let recorder = scratch.record(&format!("{version}.ttd"), &["./shop", input]);
            recorder.env("LD_LIBRARY_PATH", version).run().success();
        }
        diff(&scratch, &["new.ttd", "old.ttd"])
    };
    let report = compare("100");
    assert_eq!(assert_diverges_at(&report, &edited, "threshold")["changed"], true);
    assert_eq!(report["region_count"], 1);
    let first = &compare("90")["first_divergence"];
    assert_eq!(
        (&first["kind"], &first["line"]),
        (&"value".into(), &marker_line(&edited, "low").into())
    );
}
