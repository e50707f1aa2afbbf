//! Where the paths agree, the first value that differs is found, and noise is told from it.

use super::*;

/// Builds and records two versions of a program, which differ by one replacement, and compares them.
fn compare_edit(
    name: &str,
    text: &str,
    edit: [&str; 2],
    flags: &[&str],
) -> (Scratch, PathBuf, Value) {
    assert!(text.contains(edit[0]));
    let (scratch, source) = build(name, text, flags);
    let command = format!("./{}", source.file_stem().unwrap().display());
    record(&scratch, "passing.ttd", &command);
    scratch.write(name, text.replace(edit[0], edit[1]));
    scratch.compile(name, flags);
    record(&scratch, "failing.ttd", &command);
    let report = diff(&scratch, &["failing.ttd", "passing.ttd"]);
    (scratch, source, report)
}

#[track_caller]
fn assert_value(report: &Value, source: &Path, marker: &str, expected: [&str; 3]) {
    let first = &report["first_divergence"];
    assert_eq!((&first["kind"], &report["same"]), (&"value".into(), &false.into()), "{report:#}");
    assert_eq!(first["line"], marker_line(source, marker), "{report:#}");
    assert_eq!(["name", "failing_value", "passing_value"].map(|it| first[it].clone()), expected);
}

const ORDER: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#define SHIPPING 5
struct order { int count, prices[4]; char *note; };
static int discount;
static int tax(int price) {
    return price / 10; // @tax
}
static int twice(int n) { return n * 2; } // @twice
int main(void) {
    long started = time(NULL) * 1000000 + clock(); // @noise
    long id = getpid();
    long tag = started ^ id;
    struct order order, *view = &order;
    int total, unused[8];
    order.note = malloc(20);
    unsigned long address = (unsigned long)order.note;
    view->prices[1] = 70; // @price
    discount = 3; // @discount
    total = order.prices[1] + SHIPPING; // @shipping
    total += tax(total);
    total += twice(4); // @call
    printf("%ld %p\n", id, order.note);
    printf("total %d\n", total - discount); // @print
    return 0;
}
"#;

#[test]
fn a_wrong_constant_is_found_wherever_it_goes() {
    for (edit, marker, expected) in [
        (["SHIPPING 5", "SHIPPING 6"], "shipping", ["total", "76", "75"]),
        (["= 70", "= 71"], "price", ["view->prices[1]", "71", "70"]),
        (["discount = 3", "discount = 4"], "discount", ["discount", "4", "3"]),
        (["price / 10", "price / 5"], "tax", ["$return", "15", "7"]),
        (["n * 2", "n * 3"], "twice", ["$return", "12", "8"]),
        (["twice(4)", "twice(5)"], "call", ["n", "5", "4"]),
        (
            ["total - discount", "total + discount"],
            "print",
            ["stdout", "\"total 93\"", "\"total 87\""],
        ),
    ] {
        let (_scratch, source, report) = compare_edit("order.c", ORDER, edit, &[]);
        assert_value(&report, &source, marker, expected);
    }
}

#[test]
fn optimised_code_shows_the_values_that_it_keeps() {
    let text = "#include <stdlib.h>
        __attribute__((noipa)) static int area(int width) {
            int border = 2; // @border
            return (width + border) * 3;
        }
        int main(int argc, char **argv) {
            int total = 0;
            for (int i = 0; i < atoi(argv[0]) + 5; i++)
                total += area(i) + 1; // @total
            srand(total);
        }";
    for (edit, marker, expected) in [
        (["border = 2", "border = 3"], "border", ["border", "3", "2"]),
        (["area(i) + 1", "area(i) + 2"], "total", ["total", "8", "7"]),
    ] {
        let (_scratch, source, report) = compare_edit("area.c", text, edit, &["-O2"]);
        assert_value(&report, &source, marker, expected);
    }
}

#[test]
fn addresses_and_junk_are_ignored_and_chance_is_named() {
    // Every address on the heap and the stack moves, and the junk in `order` changes.
    let start = "__attribute__((constructor)) static void start(void) { volatile char junk[999] = {0}; malloc(9); }";
    let text = ORDER.replace("static int discount;", &format!("static int discount;\n{start}"));
    let edit = ["junk[999] = {0}; malloc(9)", "other[2000] = {[0 ... 1999] = 7}; malloc(999)"];
    let (scratch, source, report) = compare_edit("order.c", &text, edit, &["-w", "-fno-builtin"]);
    assert_eq!(report["first_divergence"], Value::Null, "{report:#}");
    assert_eq!(report["noise"][0]["line"], marker_line(&source, "noise"));

    let report = compare(&scratch, "./order", "./order");
    assert_same(&report);
    assert_eq!(
        (&report["values"]["ran_out"], &report["noise"][0]["noise"]),
        (&false.into(), &"clock".into())
    );
    let text = scratch.ttd(&["diff", "failing.ttd", "passing.ttd"]).run().success();
    text.expect_stdout("noise from the clock").expect_stdout("ttd record --like failing.ttd");
}

#[test]
fn a_branch_on_chance_is_a_divergence_that_is_called_noise() {
    let text = "#include <sys/random.h>
        int main(void) {
            unsigned long bits, ones = 0;
            getrandom(&bits, sizeof bits, 0);
            for (int i = 0; i < 64; i++)
                if (bits >> i & 1) // @bit
                    ones++;
        }";
    let (scratch, source) = build("luck.c", text, &[]);
    let report = compare(&scratch, "./luck", "./luck");
    assert_eq!(assert_diverges_at(&report, &source, "bit")["noise"], "random");
}

const SUM: &str = r#"
#include <stdio.h>
static const int ODD_ONE = 900000;
int main(void) {
    long sum = 0;
    for (int i = 0; i < 300000; i++) {
        int step = i == ODD_ONE; // @step
        sum += step;
    }
    printf("%ld\n", sum);
}
"#;

#[test]
fn one_wrong_turn_of_a_long_loop_is_found_within_the_budget() {
    let (scratch, source, report) = compare_edit("sum.c", SUM, ["900000", "277777"], &[]);
    assert_value(&report, &source, "step", ["step", "1", "0"]);
    let position = report["first_divergence"]["failing_position"].as_str().unwrap();
    let shown = scratch.ttd(&["show", "--json", "failing.ttd", position]).run().success().json();
    assert_eq!((&shown["locals"]["i"], &shown["locals"]["step"]), (&"277777".into(), &"1".into()));

    let same = ["diff", "passing.ttd", "passing.ttd", "--value-budget=50"];
    scratch.ttd(&same).run().success().expect_stdout("50 statements, ran out");
    let values = &diff(&scratch, &same[1..])["values"];
    assert!(values["ran_out"] == true && (30..=50).contains(&values["examined"].as_u64().unwrap()));
    let unread = diff(&scratch, &["failing.ttd", "passing.ttd", "--value-budget=0"]);
    assert_eq!(
        (&unread["first_divergence"], &unread["values"]["examined"]),
        (&Value::Null, &0.into())
    );
}

const CART: &str = r#"
use std::collections::HashMap;
struct Item { name: String, cents: u32 }
fn price(item: &Item) -> Option<u32> {
    Some(item.cents + 20) // @price
}
fn main() {
    let now = std::time::Instant::now();
    let names: Vec<String> = std::env::args().collect();
    let mut stock = HashMap::new();
    stock.insert("tea", 1);
    drop(names);
    let item = Item { name: "tea".into(), cents: 250 }; // @item
    let mut prices = vec![1, 2];
    prices.push(price(&item).unwrap() * 2); // @push
    println!("{} {prices:?} {}", item.name, now.elapsed().as_secs() / 1000);
}
"#;

#[test]
fn rust_values_are_compared_by_their_parts() {
    for (edit, marker, expected) in [
        (["cents: 250", "cents: 251"], "item", ["item.cents", "251", "250"]),
        (["cents + 20", "cents + 21"], "price", ["$return", "271", "270"]),
        (["unwrap() * 2", "unwrap() * 3"], "push", ["prices[2]", "810", "540"]),
    ] {
        let (_scratch, source, report) = compare_edit("cart.rs", CART, edit, &[]);
        assert_value(&report, &source, marker, expected);
    }
}

#[test]
fn another_input_on_the_same_path_is_a_value_divergence() {
    let text = "#include <stdio.h>\n#include <stdlib.h>
        int main(int argc, char **argv) {
            const char *name = argv[0];
            int width = atoi(getenv(\"WIDTH\")); // @width
            int height = getchar(); // @height
            printf(\"%s\\n\", name);
        }";
    let (scratch, source) = build("area.c", text, &[]);
    let record = |trace: &str, program: &str, width: &str, input: &str| {
        scratch.write("input", input);
        let command = ["sh", "-c", &format!("exec {program} < input")];
        scratch.record(trace, &command).env("WIDTH", width).run().success();
    };
    record("passing.ttd", "./area", "3", "a");
    record("failing.ttd", "./area", "4", "a");
    assert_value(
        &diff(&scratch, &["failing.ttd", "passing.ttd"]),
        &source,
        "width",
        ["width", "4", "3"],
    );
    record("failing.ttd", scratch.path("area").to_str().unwrap(), "3", "b");
    assert_value(
        &diff(&scratch, &["failing.ttd", "passing.ttd"]),
        &source,
        "height",
        ["height", "98", "97"],
    );
}
