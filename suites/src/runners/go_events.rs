//! Reads the events of `go test -json`, and prints what `go test` would have printed without it.

use std::collections::{BTreeMap, HashMap};

use serde::Deserialize;

use crate::TestVerdict;
use crate::relay::OutputReader;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    action: String,
    #[serde(default)]
    package: String,
    test: Option<String>,
    #[serde(default)]
    output: String,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Style {
    /// Only the failed tests, and a line for each package.
    #[default]
    Usual,
    /// The same with what passing packages printed, as when no package is named.
    OnePackage,
    Verbose,
    /// All that is printed but the names of the tests that start and pass.
    Benchmarks,
    Events,
}

pub struct GoTest {
    pub name: String,
    /// There is none if the program died or was ended first.
    pub verdict: Option<TestVerdict>,
    pub is_paused: bool,
    /// Its `--- FAIL` line, and what it logged.
    heading: String,
    log: Vec<String>,
}

#[derive(Default)]
pub struct Package {
    pub tests: Vec<GoTest>,
    pub has_failed: bool,
    /// The test program ran out of the time that `-timeout` gave it.
    pub has_timed_out: bool,
    pub has_run: bool,
    pub indexes: HashMap<String, usize>,
    /// What is to be shown if the package fails.
    text: String,
    last_line: String,
}

#[derive(Default)]
pub struct EventReader {
    style: Style,
    /// The user has said how long the tests may take, or has asked for work that has no end of its own.
    has_own_timeout: bool,
    pub packages: BTreeMap<String, Package>,
    shown: String,
    steps: u64,
    running: usize,
}

impl EventReader {
    pub fn new(style: Style, has_own_timeout: bool) -> Self {
        Self { style, has_own_timeout, ..Self::default() }
    }
}

impl Package {
    /// A test and its failed subtests, as `go test` nests them.
    fn report(&mut self, top: usize) {
        let prefix = format!("{}/", self.tests[top].name);
        let family = self.tests[top..].iter().enumerate();
        let family = family.filter(|(index, test)| *index == 0 || test.name.starts_with(&prefix));
        for (_, test) in family.filter(|(_, test)| !test.heading.is_empty()) {
            let indent = "    ".repeat(test.name.matches('/').count());
            self.text.extend([&indent, &*test.heading]);
            self.text.extend(test.log.iter().flat_map(|line| [&*indent, line]));
        }
    }

    /// Returns the change in the number of tests that are running.
    fn read_test_event(&mut self, name: String, action: &str, output: String) -> isize {
        let (count, is_top) = (self.tests.len(), !name.contains('/'));
        let index = *self.indexes.entry(name.clone()).or_insert(count);
        if index == count {
            let (heading, log) = Default::default();
            self.tests.push(GoTest { name, verdict: None, is_paused: false, heading, log });
        }
        let (test, start) = (&mut self.tests[index], output.trim_start());
        // With `-count`, a test runs again, and one failure is enough.
        let mut end =
            |verdict| test.verdict = test.verdict.filter(|it| it.has_failed()).or(Some(verdict));
        match action {
            "run" => {
                test.verdict.take_if(|it| !it.has_failed());
                return 1;
            }
            "pass" => end(TestVerdict::Passed),
            "skip" => end(TestVerdict::Skipped),
            "fail" => end(TestVerdict::Failed),
            "pause" | "cont" => test.is_paused = action == "pause",
            _ if ["=== ", "--- PASS", "--- SKIP"].iter().any(|it| start.starts_with(it)) => {}
            _ if start.starts_with("--- FAIL") => test.heading = start.into(),
            _ if output.starts_with("    ") => test.log.push(output),
            _ => {
                self.has_timed_out |= output.starts_with("panic: test timed out");
                // A panic follows the report of its test, whose end comes only after it.
                if !test.heading.is_empty() {
                    let top = test.name.split('/').next().unwrap_or_default();
                    let top = self.indexes.get(top).copied().unwrap_or(index);
                    self.report_once(top);
                }
                self.text += &output;
            }
        }
        let has_ended = ["pass", "skip", "fail"].contains(&action);
        if has_ended && is_top {
            self.report_once(index);
        }
        -isize::from(has_ended)
    }

    fn report_once(&mut self, top: usize) {
        if !self.tests[top].heading.is_empty() {
            self.report(top);
        }
        let name = self.tests[top].name.clone();
        let family =
            self.tests[top..].iter_mut().filter(|it| it.name.split('/').next() == Some(&name));
        family.for_each(|test| (test.heading, test.log) = Default::default());
    }
}

impl OutputReader for EventReader {
    fn read(&mut self, line: &str) {
        let event = serde_json::from_str::<Event>(line).ok();
        let Some(Event { action, package, test, output }) = event else {
            self.shown = format!("{line}\n");
            return;
        };
        match self.style {
            Style::Events => self.shown = format!("{line}\n"),
            Style::Benchmarks
                if ["=== ", "--- PASS"].iter().any(|it| output.trim_start().starts_with(it)) => {}
            Style::Benchmarks if test.as_deref() == Some(output.trim_end()) => {}
            Style::Verbose | Style::Benchmarks => self.shown = output.clone(),
            _ if package.is_empty() => self.shown = output.clone(),
            _ => {}
        }
        if package.is_empty() {
            return;
        }
        self.steps += u64::from(action != "output");
        let package = self.packages.entry(package).or_default();
        if let Some(name) = test {
            package.has_run = true;
            self.running =
                self.running.saturating_add_signed(package.read_test_event(name, &action, output));
        } else if action == "output" {
            package.has_timed_out |= output.starts_with("panic: test timed out");
            package.has_run |= !output.starts_with("FAIL\t") && !output.starts_with("?   \t");
            package.text += &output;
            package.last_line = output;
        } else if action != "start" {
            package.has_failed = action == "fail";
            let unfinished = package.tests.iter().filter(|test| test.verdict.is_none());
            self.running = self.running.saturating_sub(unfinished.count());
            let text = std::mem::take(&mut package.text);
            match self.style {
                Style::Usual if !package.has_failed => self.shown = package.last_line.clone(),
                Style::Usual | Style::OnePackage => self.shown = text,
                Style::Verbose | Style::Benchmarks | Style::Events => {}
            }
        }
    }

    fn end(&mut self) {
        if matches!(self.style, Style::Usual | Style::OnePackage) {
            self.shown = self.packages.values().map(|package| &*package.text).collect();
        }
        if self.style == Style::Usual && self.packages.values().any(|package| package.has_failed) {
            self.shown += "FAIL\n";
        }
    }

    fn translates(&self) -> bool {
        true
    }

    fn take_shown(&mut self) -> String {
        std::mem::take(&mut self.shown)
    }

    fn progress(&self, _: &[u8]) -> Option<u64> {
        (self.running > 0 && !self.has_own_timeout).then_some(self.steps)
    }
}
