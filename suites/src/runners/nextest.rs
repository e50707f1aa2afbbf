//! `cargo nextest run`, which prints its results as JSON beside its usual output.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::{Detail, Runner, cargo, failed_otherwise};
use crate::arguments::{Options, has_any};
use crate::description::describe;
use crate::relay::OutputReader;
use crate::{Harness, Invocation, Launcher, Suite, Test, TestProgram, TestVerdict};

/// Those that `cargo nextest list` does not take.
const RUN_OPTIONS: Options = Options {
    flags: &[
        "--fail-fast",
        "--ff",
        "--no-fail-fast",
        "--nff",
        "--hide-progress-bar",
        "--no-capture",
        "--nocapture",
        "--no-input-handler",
        "--no-output-indent",
        "--no-run",
    ],
    with_value: &[
        "-j",
        "--jobs",
        "--test-threads",
        "--retries",
        "--max-fail",
        "--no-tests",
        "--flaky-result",
        "--failure-output",
        "--success-output",
        "--status-level",
        "--final-status-level",
        "--show-progress",
        "--max-progress-running",
        "--message-format",
        "--message-format-version",
        "--stress-count",
        "--stress-duration",
        "--debugger",
        "--tracer",
        "-R",
        "--rerun",
    ],
};
const NO_TESTS_STATUS: i32 = 4;

pub struct Nextest;

/// The index of the word `run`.
pub fn run_index(command: &Invocation) -> Option<usize> {
    let nextest = cargo::subcommand(command)?;
    let mut rest = command.words.iter().skip(nextest).take_while(|word| *word != "--");
    Some(nextest + rest.position(|word| word == "run" || word == "r")?)
}

#[derive(Deserialize)]
struct Event {
    event: String,
    /// `PACKAGE::BINARY$TEST`, and `#N` for a test that took N tries.
    name: Option<String>,
    reason: Option<String>,
}

#[derive(Default)]
struct EventReader {
    /// The user asked for the events too.
    shows_events: bool,
    shown: String,
    /// A library and a program may have one name, so two tests may have one entry.
    results: HashMap<String, TestVerdict>,
}

impl OutputReader for EventReader {
    fn read(&mut self, line: &str) {
        let event = serde_json::from_str::<Event>(line).ok();
        if event.is_none() || self.shows_events {
            self.shown = format!("{line}\n");
        }
        let Some(Event { event, name: Some(name), reason }) = event else { return };
        let tries = name.rsplit_once('#').filter(|it| it.1.parse::<u32>().is_ok());
        let verdict = match &*event {
            "ok" if tries.is_some() => TestVerdict::PassedOnRetry,
            "ok" => TestVerdict::Passed,
            "failed" if reason.is_some_and(|it| it.contains("time limit")) => TestVerdict::Hung,
            "failed" => TestVerdict::Failed,
            _ => return,
        };
        let known = self.results.entry(tries.map_or(&*name, |it| it.0).into()).or_insert(verdict);
        *known = if known.has_failed() { *known } else { verdict };
    }

    fn translates(&self) -> bool {
        true
    }

    fn take_shown(&mut self) -> String {
        std::mem::take(&mut self.shown)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Listing {
    rust_suites: BTreeMap<String, ListedBinary>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedBinary {
    package_name: String,
    binary_name: String,
    binary_path: PathBuf,
    cwd: PathBuf,
    testcases: BTreeMap<String, ListedTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct ListedTest {
    filter_match: FilterMatch,
}

#[derive(Deserialize)]
struct FilterMatch {
    /// Why it does not match.
    reason: Option<String>,
}

impl ListedBinary {
    fn event_name(&self, test: &str) -> String {
        format!("{}::{}${test}", self.package_name, self.binary_name)
    }
}

fn list(
    launcher: &Launcher,
    command: &Invocation,
) -> Result<Vec<(String, ListedBinary, TestProgram)>> {
    let (before, after) = command.words.split_at(run_index(command).unwrap_or_default());
    let listing = command.with_words(before).and(["list", "--message-format", "json"]);
    let (json, described) =
        describe(launcher, &listing.and(RUN_OPTIONS.remove_from(&after[1..])), true)?;
    let listing: Listing =
        serde_json::from_str(&json).context("cannot read nextest's list of tests")?;
    let programs = listing.rust_suites.into_iter().map(|(name, binary)| {
        let path = OsString::from(&binary.binary_path);
        let known = described.iter().find(|it| it.words[0] == path).cloned();
        let known = known.unwrap_or(Invocation { folder: binary.cwd.clone(), ..command.clone() });
        (name, binary, TestProgram::new(Harness::Libtest, known.with_words([path])))
    });
    Ok(programs.collect())
}

impl Runner for Nextest {
    fn run(&self, launcher: &Launcher, command: &Invocation, detail: Detail) -> Result<Suite> {
        // A tool's settings give way to the project's own.
        let (settings, period) =
            (launcher.scratch_path("nextest.toml"), launcher.timeout.as_millis());
        let timeout = format!("slow-timeout = {{ period = \"{period}ms\", terminate-after = 1 }}");
        std::fs::write(&settings, format!("[profile.default]\n{timeout}\n"))?;
        let mut tool = OsString::from("--tool-config-file=ttd:");
        tool.push(settings);
        let format = Options { flags: &[], with_value: &["--message-format"] };
        let running = command.with_words(format.remove_from(&command.words)).with_inserted(
            run_index(command).unwrap_or_default() + 1,
            [tool, "--message-format=libtest-json".into()],
        );
        let shows_events = has_any(&command.words, format.with_value);
        let (mut reader, mut suite) =
            (EventReader { shows_events, ..Default::default() }, Suite::default());
        let running = running.with_variable("NEXTEST_EXPERIMENTAL_LIBTEST_JSON", "1");
        let status = launcher.show(&running, &mut reader)?;
        let has_passed = status == Some(0);
        if status == Some(NO_TESTS_STATUS) {
            return Ok(suite);
        } else if !has_passed && !reader.results.values().any(|it| it.has_failed()) {
            return Err(failed_otherwise("cargo nextest", !reader.results.is_empty()));
        } else if detail == Detail::Verdict
            && !reader.results.is_empty()
            && reader.results.values().all(|it| *it == TestVerdict::Passed)
        {
            suite.tests.push(Test::new(command.typed(), "", TestVerdict::Passed));
            return Ok(suite);
        }
        let (binaries, mut uses) = (list(launcher, command)?, HashMap::<String, usize>::new());
        for (_, binary, _) in &binaries {
            binary
                .testcases
                .keys()
                .for_each(|test| *uses.entry(binary.event_name(test)).or_default() += 1);
        }
        for (name, binary, program) in binaries {
            for (test, ListedTest { filter_match }) in &binary.testcases {
                let event = binary.event_name(test);
                let verdict = match (filter_match.reason.as_deref(), reader.results.get(&event)) {
                    (Some("ignored"), _) => TestVerdict::Skipped,
                    (Some(_), _) => continue,
                    (None, Some(verdict)) if verdict.has_failed() && uses[&event] > 1 => {
                        launcher.judge(&program, &program.only(&[test]), launcher.timeout)?
                    }
                    (None, verdict) => verdict.copied().unwrap_or(TestVerdict::NotReached),
                };
                suite.tests.push(Test::new(test, &name, verdict));
            }
            suite.programs.insert(name, program);
        }
        // A failure that no listed test accounts for must still be told.
        let is_told = suite.has_failure();
        let rest = reader
            .results
            .into_iter()
            .filter(|(name, it)| it.has_failed() && !(is_told && uses.contains_key(name)));
        suite.tests.extend(rest.map(|(name, verdict)| Test::new(name, "", verdict)));
        Ok(suite)
    }

    fn find_program(
        &self,
        launcher: &Launcher,
        command: &Invocation,
        name: &str,
    ) -> Result<Option<TestProgram>> {
        Ok(list(launcher, command)?.into_iter().find(|it| it.0 == name).map(|it| it.2))
    }

    fn debug_info_remedy(&self) -> &'static str {
        cargo::DEBUG_INFO_REMEDY
    }
}
