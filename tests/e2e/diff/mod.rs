//! `ttd diff` on real recordings. Programs mark the lines that a test expects with `@name`.

mod builds;
mod cures;
mod generated;
mod operands;
mod own_code;
mod processes;
mod ranking;
mod regions;
mod sameness;
mod samples;
mod stacks;
mod traces;
mod values;
mod writes;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::Value;
use ttd_analysis::{Comparison, ComparisonOptions, Progress, Runs};
use ttd_replayer::recording::Library;

use crate::harness::{Scratch, marker_line};

/// Records a command, whatever its exit status, given as words with single spaces between.
#[track_caller]
pub fn record(scratch: &Scratch, trace: &str, command: &str) {
    let words: Vec<&str> = command.split(' ').collect();
    let outcome = scratch.record(trace, &words).run();
    assert!(!(125..=127).contains(&outcome.status), "{outcome}");
}

/// The report on some traces, whose `same` must agree with the exit status.
#[track_caller]
pub fn diff(scratch: &Scratch, arguments: &[&str]) -> Value {
    let outcome = scratch.ttd(&["diff", "--json"]).args(arguments).run();
    let report = outcome.json();
    outcome.expect_status(i32::from(report["same"] == false));
    report
}

/// Records two commands, as `failing.ttd` and `passing.ttd`, and compares them.
#[track_caller]
pub fn compare(scratch: &Scratch, failing: &str, passing: &str) -> Value {
    record(scratch, "failing.ttd", failing);
    record(scratch, "passing.ttd", passing);
    diff(scratch, &["failing.ttd", "passing.ttd"])
}

pub fn align(scratch: &Scratch, traces: [&str; 2]) -> Comparison {
    let runs = Runs::open(&Library::new(Default::default()), &traces.map(|it| scratch.path(it)));
    Comparison::align(&runs.unwrap(), &ComparisonOptions::default(), &Progress::default()).unwrap()
}

/// A fresh folder with one program built in it, and the path of its source.
fn build(name: &str, text: &str, flags: &[&str]) -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    let source = scratch.write(name, text);
    scratch.compile(name, flags);
    (scratch, source)
}

pub fn build_sample(name: &str) -> (Scratch, PathBuf) {
    let scratch = Scratch::new();
    let source = scratch.copy_in(&format!("samples/{name}"));
    scratch.compile(name, &[]);
    (scratch, source)
}

fn lines(locations: &Value) -> BTreeSet<u32> {
    let locations = locations.as_array().unwrap().iter();
    locations.map(|location| location["line"].as_u64().unwrap() as u32).collect()
}

fn marked(source: &Path, markers: &[&str]) -> BTreeSet<u32> {
    markers.iter().map(|marker| marker_line(source, marker)).collect()
}

#[track_caller]
fn assert_same(report: &Value) {
    assert_eq!(report["same"], true, "{report:#}");
    assert_eq!(report["first_divergence"], Value::Null);
    assert!(report["failing"]["statements"].as_u64() > Some(0), "nothing was compared");
}

/// Returns the divergence.
#[track_caller]
pub fn assert_diverges_at<'a>(report: &'a Value, source: &Path, marker: &str) -> &'a Value {
    let divergence = &report["first_divergence"];
    assert_eq!(divergence["line"], marker_line(source, marker), "{report:#}");
    assert_eq!(divergence["file"], source.to_str().unwrap());
    assert_eq!(divergence["kind"], "branch");
    divergence
}

/// The program's own functions on one side of a divergence, innermost first.
fn own_stack(side: &Value) -> Vec<&str> {
    let frames = side["stack"].as_array().unwrap().iter().filter(|frame| frame["own"] == true);
    frames.map(|frame| frame["function"].as_str().unwrap()).collect()
}
