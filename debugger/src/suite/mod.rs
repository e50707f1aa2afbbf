//! `ttd test`: from a failing suite to the lines at fault.
//!
//! The suite first runs natively. Each failed test is then recorded until it fails again (`reproduce`),
//! with the passing tests that are most like it (`similar`), and perhaps with its run on an older
//! revision (`since`). A `recorder` makes those runs in temporary traces. The ones that are needed go
//! in one trace, from which `causes` makes the report.

mod causes;
mod hunt;
mod recorder;
mod reproduce;
mod similar;
mod since;
mod stored;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ttd_analysis::{DiagnosisOptions, ExecutedLines};
use ttd_children::Cleanup;
use ttd_replayer::recording::{Library, Recording};
use ttd_suites::{Detail, Invocation, Launcher, Runner, Suite, TestProgram, TestVerdict};

pub(crate) use self::recorder::run_if_test_recorder;
use self::since::Revision;
use crate::Progress;
use crate::documents::test::{Change, ListedTest, TestReport, Verdict};
use crate::record::RepeatedInput;
use crate::trace_output::TraceOutput;

pub const TRACE_NAME: &str = "tests.ttd";
/// The failed tests after so many are only listed.
const MOST_RECORDED: usize = 20;

/// What to run, and how far to go. `ttd test --help` describes each field.
pub struct Options {
    pub command: Vec<OsString>,
    pub folder: Option<PathBuf>,
    pub since: Option<String>,
    pub build: Option<String>,
    pub repeat: Option<u32>,
    pub timeout: Duration,
    pub most_causes: usize,
    /// Standard output is left for the report, so the suite's goes to standard error.
    pub is_for_script: bool,
    /// The report must list the tests even if they all pass, which may take further commands.
    pub lists_tests: bool,
    pub diagnosis: DiagnosisOptions,
}

/// A suite that has run.
pub struct SuiteRun {
    options: Options,
    launcher: Launcher,
    runner: Box<dyn Runner>,
    command: Invocation,
    revision: Option<Revision>,
    suite: Suite,
    /// For each test.
    names: Vec<String>,
    /// What a command that is one test took from a pipe. It is read again through its descriptor.
    _input: Option<RepeatedInput>,
}

/// A test that failed, and what has been recorded for it.
#[derive(Default)]
struct Case {
    /// In the suite's list.
    test: usize,
    is_flaky: bool,
    failing: Option<Recording>,
    lines: ExecutedLines,
    /// Runs in which the same test passes, each with what its name ends in.
    passing: Vec<(String, Recording)>,
    change: Option<Change>,
    /// What the user should know about it, each a sentence.
    notes: Vec<String>,
}

/// All that the steps after the suite's run need.
struct Work<'a> {
    run: &'a SuiteRun,
    library: &'a Library,
    progress: &'a Progress,
}

impl SuiteRun {
    /// Runs the suite, with its usual output. It is an error if no test ran.
    pub fn run(options: Options, cleanup: Cleanup) -> Result<Self> {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        let (runner, mut command) =
            ttd_suites::runner_for(&Invocation::new(&options.command, &here))?;
        let revision =
            options.since.as_deref().map(|name| Revision::find(&here, name)).transpose()?;
        if let Some(folder) = options.folder.as_ref().filter(|it| it.exists() && !it.is_dir()) {
            anyhow::bail!(
                "{} is not a folder; -o names the folder for {TRACE_NAME}",
                folder.display()
            );
        }
        let launcher = Launcher::new(cleanup, options.timeout, options.is_for_script)?;
        let detail = match (options.repeat, options.lists_tests) {
            (Some(_), _) => Detail::Programs,
            (None, true) => Detail::Tests,
            (None, false) => Detail::Verdict,
        };
        let input = if runner.lists_tests() { None } else { RepeatedInput::new()? };
        let feeder = input.as_ref().map(RepeatedInput::start).transpose()?;
        let is_file = || Path::new("/dev/stdin").is_file();
        if input.is_some() || !runner.lists_tests() && is_file() {
            command.input = Some(descriptor_path(0));
        }
        let mut suite = ttd_suites::run_suite(&*runner, &launcher, &command, detail)?;
        if let Some((input, feeder)) = input.as_ref().zip(feeder) {
            input.finish(feeder).context("cannot pass on standard input")?;
            command.input = Some(descriptor_path(input.taken_descriptor()));
            suite.programs.values_mut().for_each(|it| it.command.input = command.input.clone());
        }
        let allows_none = |word: &OsString| {
            ["pass", "warn", "ignore"].iter().any(|it| *word == *format!("--no-tests={it}"))
        };
        let has_run = |verdict| !matches!(verdict, TestVerdict::Skipped | TestVerdict::NotReached);
        ensure!(
            suite.tests.iter().any(|test| has_run(test.verdict))
                || command.words.iter().any(allows_none),
            "`{}` ran no tests; check its folder and its filters",
            command.typed()
        );
        let names = suite.distinct_names();
        Ok(Self { options, launcher, runner, command, revision, suite, names, _input: input })
    }

    /// Records and diagnoses the tests that failed. Trouble with that is told in the report, which
    /// then still says which tests failed.
    pub fn diagnose(&self, library: &Library, progress: &Progress) -> TestReport {
        let has_failed =
            |verdict: TestVerdict| verdict.has_failed() || verdict == TestVerdict::PassedOnRetry;
        let tests = self.suite.tests.iter().enumerate();
        let failed = tests.filter(|(_, test)| has_failed(test.verdict) && !test.has_parts);
        let mut cases = Vec::from_iter(failed.map(|(index, test)| Case {
            test: index,
            is_flaky: test.verdict == TestVerdict::PassedOnRetry,
            ..Case::default()
        }));
        let mut report =
            TestReport { has_failed: self.suite.has_failure(), ..TestReport::default() };
        report.notes.extend(self.suite.notes.iter().map(Into::into));
        let work = Work { run: self, library, progress };
        let stored =
            work.record(&mut cases, &mut report).and_then(|passing| work.store(&cases, &passing));
        let trace = stored.unwrap_or_else(|error| {
            report.notes.push(format!("The tests could not be recorded: {error:#}.").into());
            None
        });
        report.failures = work.explain(&cases, trace.as_deref());
        report.trace = trace.map(|path| path.to_string_lossy().into());
        report.tests =
            Vec::from_iter(self.suite.tests.iter().zip(&self.names).map(|(test, name)| {
                let verdict = match test.verdict {
                    TestVerdict::Passed => Verdict::Pass,
                    TestVerdict::Failed | TestVerdict::Hung => Verdict::Fail,
                    TestVerdict::PassedOnRetry => Verdict::Flaky,
                    TestVerdict::Skipped | TestVerdict::NotReached => Verdict::Skipped,
                };
                ListedTest { name: name.into(), verdict, has_parts: test.has_parts }
            }));
        for case in cases.iter().filter(|case| case.is_flaky) {
            report.tests[case.test].verdict = Verdict::Flaky;
            report.has_failed |= self.suite.tests[case.test].verdict == TestVerdict::Passed;
        }
        if !self.runner.lists_tests() && !cases.is_empty() {
            report.notes.push(ONE_TEST.into());
        }
        report
    }
}

const ONE_TEST: &str = "This command is not a runner that ttd knows, so it was taken as one test. For a \
    better diagnosis, run its tests with cargo, ctest or go test, or give a googletest, Catch2 or doctest program.";

/// A path by which a child opens what this process has open.
fn descriptor_path(descriptor: i32) -> PathBuf {
    format!("/proc/{}/fd/{descriptor}", std::process::id()).into()
}

impl Work<'_> {
    fn program_of(&self, test: usize) -> Option<&TestProgram> {
        self.run.suite.programs.get(&self.run.suite.tests[test].program)
    }

    /// Returns the passing tests that were chosen, each with its run.
    fn record(
        &self,
        cases: &mut Vec<Case>,
        report: &mut TestReport,
    ) -> Result<Vec<(usize, Recording)>> {
        let SuiteRun { options, launcher, suite, revision, .. } = self.run;
        if cases.is_empty() && options.repeat.is_none() {
            return Ok(Vec::new());
        }
        // A mistake in the trace's place should not come to light after all the work.
        self.trace_path().map(|path| TraceOutput::new(Some(&path)))??;
        launcher.within_fixtures(&suite.fixtures, || {
            self.reproduce(cases)?;
            if let Some(tries) = options.repeat {
                report.notes.extend(self.hunt(cases, tries)?.map(Into::into));
            }
            self.count_lines(cases)?;
            let passing = self.record_similar(cases)?;
            if let Some(revision) = revision
                && let Err(error) = self.compare_with(revision, cases)
            {
                report.notes.push(format!("--since was of no use: {error:#}.").into());
            }
            Ok(passing)
        })
    }

    fn trace_path(&self) -> Result<PathBuf> {
        let folder = self.run.options.folder.clone().unwrap_or_default();
        std::fs::create_dir_all(&folder)
            .with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(folder.join(TRACE_NAME))
    }

    fn count_lines(&self, cases: &mut [Case]) -> Result<()> {
        let runs = Vec::from_iter(cases.iter().filter_map(|case| case.failing.clone()));
        let recorded = cases.iter_mut().filter(|case| case.failing.is_some());
        for (case, lines) in recorded.zip(ExecutedLines::of_each(&runs, self.progress)?) {
            if lines.is_empty() {
                let remedy = self.run.runner.debug_info_remedy();
                case.notes.push(format!(
                    "Its program has no debug info, so no line can be named; {remedy}."
                ));
            }
            case.lines = lines;
        }
        Ok(())
    }
}
