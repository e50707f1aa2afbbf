//! A googletest program. It writes its report only at the end, so its markers are read as well.

use std::collections::HashMap;
use std::ffi::OsString;

use anyhow::Result;

use super::program::{Results, run_command, verdict_of};
use crate::arguments::has_any;
use crate::relay::OutputReader;
use crate::{Harness, Invocation, Launcher, TestVerdict, xml};

const START: &str = "[ RUN      ] ";
const ENDS: [(&str, TestVerdict); 3] = [
    ("[       OK ] ", TestVerdict::Passed),
    ("[  FAILED  ] ", TestVerdict::Failed),
    ("[  SKIPPED ] ", TestVerdict::Skipped),
];

#[derive(Default)]
struct MarkerReader {
    running: Option<String>,
    /// With `--gtest_brief` it names no test that starts.
    has_markers: bool,
    /// With `--gtest_repeat`, a test has several.
    results: Vec<(String, TestVerdict)>,
}

fn name_after<'a>(line: &'a str, marker: &str) -> Option<&'a str> {
    line.split_once(marker)?.1.split([' ', ',']).next().filter(|name| name.contains('.'))
}

impl OutputReader for MarkerReader {
    fn read(&mut self, line: &str) {
        self.has_markers |= line.contains("[----------] ");
        if let Some(name) = name_after(line, START) {
            self.running.get_or_insert(name.into());
        }
        for (marker, verdict) in ENDS {
            let is_running = |name: &&str| self.running.as_deref().is_none_or(|it| it == *name);
            if let Some(name) = name_after(line, marker).filter(is_running) {
                self.results.push((name.into(), verdict));
                self.running = None;
            }
        }
    }

    fn progress(&self, _: &[u8]) -> Option<u64> {
        let steps = 2 * self.results.len() as u64 + u64::from(self.running.is_some());
        self.has_markers.then_some(steps)
    }
}

fn read_report(report: &[u8]) -> Vec<(String, TestVerdict)> {
    let cases = xml::cases(report, "testcase").into_iter().map(|case| {
        let verdict = match (case.child("failure"), case.element.get("result")) {
            (Some(_), _) => TestVerdict::Failed,
            (None, "skipped" | "suppressed") => TestVerdict::Skipped,
            (None, _) => TestVerdict::Passed,
        };
        (format!("{}.{}", case.element.get("classname"), case.element.get("name")), verdict)
    });
    // A failure outside any test has no name.
    cases.filter(|(name, _)| name != ".").collect()
}

pub fn run(launcher: &Launcher, command: &Invocation, is_shown: bool) -> Result<Results> {
    let (report, mut reader) = (launcher.scratch_path("report.xml"), MarkerReader::default());
    let mut option = OsString::from("--gtest_output=xml:");
    option.push(&report);
    let has_own_report = has_any(&command.words, &["--gtest_output"])
        || ["GTEST_OUTPUT", "XML_OUTPUT_FILE"].iter().any(|name| command.variable(name).is_some());
    let running = command.and(Some(option).filter(|_| !has_own_report || !is_shown));
    let status = run_command(launcher, &running, &mut reader, is_shown)?;
    let mut tests = read_report(&std::fs::read(&report).unwrap_or_default());
    let mut marked: HashMap<&str, TestVerdict> = HashMap::new();
    for (name, verdict) in &reader.results {
        marked
            .entry(name)
            .and_modify(|it| *it = if it.has_failed() { *it } else { *verdict })
            .or_insert(*verdict);
    }
    if !tests.is_empty() {
        // The report has only the last repeat.
        let failed = tests.iter_mut().filter(|it| marked.get(&*it.0) == Some(&TestVerdict::Failed));
        failed.for_each(|test| test.1 = TestVerdict::Failed);
        return Ok(Results {
            status,
            tests: tests.into_iter().map(|(name, it)| (name, Some(it))).collect(),
        });
    }
    let verdict = |name: &str| match marked.get(name) {
        _ if reader.running.as_deref() == Some(name) && status != Some(0) => {
            Some(verdict_of(status))
        }
        Some(verdict) => Some(*verdict),
        None if name.contains("DISABLED_") => Some(TestVerdict::Skipped),
        None if reader.running.is_some() => Some(TestVerdict::NotReached),
        // With `--gtest_brief`, a test that passes is not named.
        None => (status == Some(0)).then_some(TestVerdict::Passed),
    };
    let listing = Harness::Googletest.list(launcher, command).unwrap_or_default();
    Ok(Results {
        status,
        tests: listing.into_iter().map(|name| (name.clone(), verdict(&name))).collect(),
    })
}
