//! `ttd test`, with the real runners. Each project prices orders, and its discount starts one item late.

mod cargo;
mod ci;
mod cpp;
mod go;
mod other_commands;
mod since;
mod unsteady;

use serde_json::Value;

use crate::harness::{Invocation, Scratch, marker_line};

/// The library of a Rust project, without its tests.
const PRICE: &str = "
pub fn rate(count: u32) -> u32 {
    if count > 10 { // @fault
        return 80;
    }
    100
}

pub fn price(count: u32, each: u32) -> u32 {
    count * each * rate(count) / 100
}
";

const PRICE_TESTS: &str = "
#[cfg(test)]
mod tests {
    use super::*;
    #[test] fn one() { assert_eq!(price(1, 50), 50); }
    #[test] fn nine() { assert_eq!(price(9, 50), 450); }
    #[test] fn ten() { assert_eq!(price(10, 50), 400); } // @check
    #[test] fn eleven() { assert_eq!(price(11, 50), 440); }
    #[test] fn twenty() { assert_eq!(price(20, 50), 800); }
    #[test] #[ignore] fn slow() {}
}
";

const C_PRICE: &str = "
int rate(int count) {
    if (count > 10) // @fault
        return 80;
    return 100;
}

int price(int count, int each) {
    return count * each * rate(count) / 100;
}
";

fn write_crate(scratch: &Scratch, folder: &str, name: &str, library: &str) {
    let manifest =
        format!("[package]\nname = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"\n");
    scratch.write(&format!("{folder}/Cargo.toml"), manifest);
    scratch.write(&format!("{folder}/src/lib.rs"), library);
}

fn shop() -> Scratch {
    let scratch = Scratch::new();
    write_crate(&scratch, ".", "shop", &[PRICE, PRICE_TESTS].concat());
    scratch
}

/// `ttd test`, with nothing of the Cargo that runs these tests.
fn test(scratch: &Scratch, options: &[&str], command: &[&str]) -> Invocation {
    let ttd = scratch.ttd(&["test"]).args(options).arg("--").args(command);
    ttd.env_remove("CARGO_TARGET_DIR").env("CARGO_TERM_COLOR", "never")
}

fn failed_json(scratch: &Scratch, options: &[&str], command: &[&str]) -> Value {
    test(scratch, &[&["--json"], options].concat(), command).run().expect_status(1).json()
}

/// Each test as `NAME=VERDICT`, sorted.
fn verdicts(report: &Value) -> Vec<String> {
    let word = |test: &Value| {
        format!("{}={}", test["name"].as_str().unwrap(), test["verdict"].as_str().unwrap())
    };
    let mut words = Vec::from_iter(report["tests"].as_array().unwrap().iter().map(word));
    words.sort();
    words
}

fn failure<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut failures = report["failures"].as_array().unwrap().iter();
    failures.find(|it| it["name"] == name).unwrap_or_else(|| panic!("{name} is not in {report:#}"))
}

#[track_caller]
fn assert_at(location: &Value, scratch: &Scratch, file: &str, marker: &str) {
    let is_there = location["file"].as_str().is_some_and(|it| it.ends_with(file))
        && location["line"] == marker_line(scratch.path(file), marker);
    assert!(is_there, "expected @{marker} of {file}, and not {location:#}");
}

#[track_caller]
fn assert_has(text: &Value, wanted: &[&str]) {
    assert!(
        wanted.iter().all(|it| text.to_string().contains(it)),
        "expected {wanted:?} in {text:#}"
    );
}
