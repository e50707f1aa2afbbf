//! A Catch2 or doctest program. Both report in XML as they go.
//!
//! Only version 3 of Catch2 can do that beside its usual output. The others run as usual first, and a
//! second time for the report if that fails.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::program::{Results, run_command, verdict_of};
use crate::arguments::has_any;
use crate::harness::CATCH2_REPORT_OPTIONS;
use crate::relay::OutputReader;
use crate::{Harness, Invocation, Launcher, TestVerdict, xml};

/// Takes the growth of the report for progress. A run without one has only its output.
struct ReportSize(PathBuf);

impl OutputReader for ReportSize {
    fn takes_output_for_progress(&self) -> bool {
        self.progress(b"") == Some(0)
    }

    fn progress(&self, _: &[u8]) -> Option<u64> {
        Some(self.0.metadata().map_or(0, |file| file.len()))
    }
}

fn with_path(start: &str, path: &Path) -> OsString {
    let mut word = OsString::from(start);
    word.push(path);
    word
}

/// `None` for a test that began and did not end.
fn read_report(report: &[u8]) -> Vec<(String, Option<TestVerdict>)> {
    let cases = xml::cases(report, "TestCase").into_iter().map(|case| {
        let result = case.child("OverallResult").or(case.child("OverallResultsAsserts"));
        let verdict = result.map(|result| {
            let success = [result.get("success"), result.get("test_case_success")].concat();
            let has_failed = match &*success {
                "" => result.get("failures") != "0" || case.child("Exception").is_some(),
                success => success != "true",
            };
            match result.get("skips") {
                _ if has_failed => TestVerdict::Failed,
                "" | "0" => TestVerdict::Passed,
                _ => TestVerdict::Skipped,
            }
        });
        let is_skipped = case.element.get("skipped") == "true";
        (
            case.element.get("name").to_owned(),
            if is_skipped { Some(TestVerdict::Skipped) } else { verdict },
        )
    });
    cases.collect()
}

pub fn run(
    launcher: &Launcher,
    harness: Harness,
    command: &Invocation,
    is_shown: bool,
) -> Result<Results> {
    let report = launcher.scratch_path("report.xml");
    let mut size = ReportSize(report.clone());
    let plain = command.with_words(CATCH2_REPORT_OPTIONS.remove_from(&command.words));
    let reporting = match harness {
        Harness::Catch2V3 => {
            let command = if is_shown { command } else { &plain };
            let usual = ["--reporter=console"]
                .into_iter()
                .filter(|_| !has_any(&command.words, &["-r", "--reporter"]));
            command.and(usual).and([with_path("--reporter=xml::out=", &report)])
        }
        Harness::Catch2V2 => plain.and(["--reporter", "xml", "--out"]).and([&report]),
        _ => command.and(["--dt-reporters=xml".into(), with_path("--dt-out=", &report)]),
    };
    let listed = || harness.list(launcher, command).unwrap_or_default().into_iter();
    let runs_twice = is_shown && harness != Harness::Catch2V3;
    let first = runs_twice.then(|| launcher.show(command, &mut size)).transpose()?;
    if first == Some(Some(0)) {
        let tests = listed().map(|name| (name, Some(TestVerdict::Passed))).collect();
        return Ok(Results { status: Some(0), tests });
    }
    let start = std::time::Instant::now();
    let status = run_command(launcher, &reporting, &mut size, is_shown && !runs_twice)?;
    let mut tests: Vec<(String, Option<TestVerdict>)> = Vec::new();
    let mut indexes = HashMap::new();
    for (name, verdict) in read_report(&std::fs::read(&report).unwrap_or_default()) {
        let verdict = verdict.or(Some(verdict_of(status)).filter(|it| it.has_failed()));
        // Two of doctest's suites may each have a test of one name.
        let index = *indexes.entry(name.clone()).or_insert(tests.len());
        match tests.get_mut(index) {
            Some(test) if verdict.is_some_and(TestVerdict::has_failed) => test.1 = verdict,
            Some(_) => {}
            None => tests.push((name, verdict)),
        }
    }
    if status != Some(0) {
        // A report that is cut short may not even name the test that was running.
        let has_culprit = tests.iter().any(|it| it.1 == Some(verdict_of(status)));
        let missing = listed().filter(|name| !indexes.contains_key(name));
        tests.extend(missing.map(|name| (name, has_culprit.then_some(TestVerdict::NotReached))));
    }
    // A first run that was ended had not hung if the second, which shows its progress, is about as slow.
    let was_only_slow = first == Some(None) && start.elapsed() >= launcher.timeout / 2;
    Ok(Results { status: first.filter(|_| !was_only_slow).unwrap_or(status), tests })
}
