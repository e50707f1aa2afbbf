//! A test program that is run directly, and any other command, which is taken as one test.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::libtest::LibtestReader;
use super::{BuildTool, Detail, Runner, catch2_doctest, googletest};
use crate::relay::OutputReader;
use crate::{Harness, Invocation, Launcher, Suite, Test, TestProgram, TestVerdict};

pub struct Program {
    pub harness: Harness,
    pub file: PathBuf,
}

/// How a program's run went. A test has no verdict if the program died or was ended before it did.
pub struct Results {
    /// `None` if it was ended for a hung test.
    pub status: Option<i32>,
    pub tests: Vec<(String, Option<TestVerdict>)>,
}

/// Takes any output for a sign that the command is not hung.
struct AnyOutput;

impl OutputReader for AnyOutput {
    fn takes_output_for_progress(&self) -> bool {
        true
    }

    fn progress(&self, _: &[u8]) -> Option<u64> {
        Some(0)
    }
}

pub fn verdict_of(status: Option<i32>) -> TestVerdict {
    match status {
        Some(0) => TestVerdict::Passed,
        Some(_) => TestVerdict::Failed,
        None => TestVerdict::Hung,
    }
}

pub fn run_command(
    launcher: &Launcher,
    command: &Invocation,
    reader: &mut dyn OutputReader,
    is_shown: bool,
) -> Result<Option<i32>> {
    if is_shown { launcher.show(command, reader) } else { launcher.read(command, reader) }
}

/// Runs a program of a framework.
pub fn run_program(
    launcher: &Launcher,
    harness: Harness,
    command: &Invocation,
    is_shown: bool,
) -> Result<Results> {
    match harness {
        Harness::Googletest => googletest::run(launcher, command, is_shown),
        Harness::Catch2V2 | Harness::Catch2V3 | Harness::Doctest => {
            catch2_doctest::run(launcher, harness, command, is_shown)
        }
        Harness::Libtest => {
            let mut reader = LibtestReader::default();
            let status = run_command(launcher, command, &mut reader, is_shown)?;
            let listing = harness.list(launcher, command)?;
            let block = reader.blocks.into_iter().next().unwrap_or_default();
            let verdicts = block.verdicts(launcher, command, &listing)?;
            Ok(Results { status, tests: listing.into_iter().zip(verdicts).collect() })
        }
        Harness::Go | Harness::None => {
            let status = run_command(launcher, command, &mut AnyOutput, is_shown)?;
            Ok(Results { status, tests: Vec::new() })
        }
    }
}

/// Adds the tests of one of the suite's programs. Each that has no verdict gets one by running alone.
pub fn add_tests(
    launcher: &Launcher,
    suite: &mut Suite,
    program: &str,
    tests: impl IntoIterator<Item = (String, Option<TestVerdict>)>,
    was_ended: bool,
) -> Result<()> {
    let (tests, alone) = (Vec::from_iter(tests), &suite.programs[program]);
    let is_only_one = tests.iter().filter(|it| it.1.is_none()).count() == 1;
    // Each further hang would cost the whole limit again.
    let mut has_hang = false;
    for (name, verdict) in tests {
        let verdict = match verdict {
            Some(verdict) => verdict,
            None if has_hang => TestVerdict::NotReached,
            None if is_only_one && was_ended => TestVerdict::Hung,
            None if is_only_one => TestVerdict::Failed,
            None => launcher.judge(alone, &alone.only(&[&name]), launcher.timeout)?,
        };
        has_hang |= verdict == TestVerdict::Hung;
        suite.tests.push(Test::new(name, program, verdict));
    }
    Ok(())
}

/// Adds a whole command as one test.
pub fn add_whole(suite: &mut Suite, name: &str, command: &Invocation, verdict: TestVerdict) {
    let program = suite.add_program(name, TestProgram::new(Harness::None, command.clone()));
    suite.tests.push(Test::new(name, &program, verdict));
}

impl Program {
    fn name(&self) -> String {
        self.file.file_name().unwrap_or_default().to_string_lossy().into()
    }

    fn test_program(&self, command: &Invocation) -> TestProgram {
        TestProgram::new(self.harness, self.harness.without_suite_options(command))
    }
}

impl Runner for Program {
    fn run(&self, launcher: &Launcher, command: &Invocation, _: Detail) -> Result<Suite> {
        let Results { status, tests } = run_program(launcher, self.harness, command, true)?;
        let mut suite = Suite::default();
        if self.harness != Harness::None {
            let program = suite.add_program(&self.name(), self.test_program(command));
            add_tests(launcher, &mut suite, &program, tests, status.is_none())?;
        }
        // A program can fail outside its tests, as it starts or ends.
        if self.harness == Harness::None || status != Some(0) && !suite.has_failure() {
            add_whole(&mut suite, &self.name(), command, verdict_of(status));
        }
        Ok(suite)
    }

    fn find_program(
        &self,
        _: &Launcher,
        command: &Invocation,
        name: &str,
    ) -> Result<Option<TestProgram>> {
        Ok(command.program_file().map(|_| match name == self.name() {
            true => self.test_program(command),
            false => TestProgram::new(Harness::None, command.clone()),
        }))
    }

    fn build_tool(&self, command: &Invocation) -> BuildTool {
        // A program on the search path, such as `make`, is not one of the project's.
        let is_path = Path::new(&command.words[0]).components().count() > 1;
        BuildTool::Separate(
            self.file.parent().filter(|_| is_path).unwrap_or(&command.folder).into(),
        )
    }

    fn debug_info_remedy(&self) -> &'static str {
        "build it with -g, and do not strip it"
    }

    fn lists_tests(&self) -> bool {
        self.harness != Harness::None
    }
}
