//! `ttd hits` and `ttd show` see what gdb sees in the live program: as many hits, with the same values.

use super::ask;
use crate::harness::{Scratch, marker_line};

struct Case<'a> {
    sample: &'a str,
    arguments: &'a [&'a str],
    /// A function, a `@marker`, or a marker and a distance from it.
    places: &'a [(&'a str, i32, &'a [&'a str])],
}

/// One row for each hit.
fn live_values(
    scratch: &Scratch,
    case: &Case<'_>,
    place: &str,
    expressions: &[&str],
) -> Vec<Vec<String>> {
    let prints: String =
        expressions.iter().map(|text| format!("echo \\t\noutput {text}\n")).collect();
    scratch.write(
        "script",
        format!(
            "break {place}\ncommands\nsilent\necho \\nHIT\n{prints}echo \\n\ncontinue\nend\nrun\n"
        ),
    );
    let gdb = scratch.command("gdb").args(["-nx", "-batch", "-x", "script", "--args", "./program"]);
    let output = gdb.args(case.arguments).run().stdout;
    let rows = output.lines().filter_map(|line| line.strip_prefix("HIT\t"));
    rows.map(|row| row.split('\t').map(without_address).collect()).collect()
}

/// Addresses differ between the two runs, so of `0x4006f4 "bob"` only the text counts.
fn without_address(value: &str) -> String {
    value.find('"').map_or(value, |quote| &value[quote..]).to_owned()
}

fn compare(case: &Case<'_>, flags: &[&str]) {
    let scratch = Scratch::new();
    let source = scratch.copy_in(&format!("samples/{}", case.sample));
    scratch.compile_as("program", &source, flags);
    scratch
        .record("run.ttd", &[&["./program"], case.arguments].concat())
        .env_remove("RUST_BACKTRACE")
        .run();
    for &(place, distance, expressions) in case.places {
        let place = match place.strip_prefix('@') {
            Some(marker) => format!(
                "{}:{}",
                case.sample,
                marker_line(&source, marker).saturating_add_signed(distance)
            ),
            None => place.to_owned(),
        };
        let live = live_values(&scratch, case, &place, expressions);
        assert!(!live.is_empty(), "gdb never stopped at {place}");
        let row = |state: &serde_json::Value| -> Vec<String> {
            expressions
                .iter()
                .map(|text| without_address(state["values"][text].as_str().unwrap()))
                .collect()
        };
        let hits = ask(&scratch, "hits", &[&[&*place], expressions].concat());
        let hits = hits["hits"].as_array().unwrap();
        assert_eq!(hits.iter().map(row).collect::<Vec<_>>(), live, "{place} {flags:?}");
        for count in ["last".to_owned(), hits.len().to_string()] {
            let shown =
                ask(&scratch, "show", &[&[&*format!("{place}#{count}")], expressions].concat());
            assert_eq!(Some(&row(&shown)), live.last(), "{place} {flags:?}");
            assert_eq!(shown["position"], hits[hits.len() - 1]["position"]);
        }
    }
}

#[test]
fn in_c() {
    let places = &[
        ("@match", 0, &["entry->name", "name"][..]),
        // The header of a `for` has several ranges of code.
        ("@match", -1, &["head->next->name"]),
        ("append", 0, &["name"]),
    ];
    compare(&Case { sample: "phonebook.c", arguments: &["bob"], places }, &["-O0"]);
}

#[test]
fn in_optimised_c() {
    let places = &[("@match", 0, &["entry->name", "name"][..])];
    compare(&Case { sample: "phonebook.c", arguments: &["bob"], places }, &["-O2"]);
}

#[test]
fn in_cpp() {
    let places = &[("@zero", 0, &["dividend", "divisor", "divisor > 3 && dividend != 0"][..])];
    let arguments = &["2", "80", "/", "400", "/", "-5", "/"];
    compare(&Case { sample: "calculator.cpp", arguments, places }, &["-O0"]);
}

#[test]
fn in_rust() {
    let places = &[("@fault", -3, &["middle", "values[0]", "values[2]"][..])];
    let arguments = &["cpu=1.5", "cpu=30.25", "cpu=2.5"];
    compare(&Case { sample: "median.rs", arguments, places }, &[]);
}
