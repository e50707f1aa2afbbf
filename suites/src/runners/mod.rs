//! One adapter for each runner.

mod cargo;
mod catch2_doctest;
mod ctest;
mod ctest_settings;
mod go;
mod go_events;
mod googletest;
mod libtest;
mod nextest;
mod program;

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub use self::cargo::with_target_folder;
pub(crate) use self::program::run_program;
use crate::{Harness, Invocation, Launcher, Suite, Test};

/// How much is wanted of a suite in which nothing fails. Each step may take further commands.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    /// Some test, to show that there was one.
    Verdict,
    Tests,
    Programs,
}

/// How the programs of a suite come to be built.
pub enum BuildTool {
    /// The runner builds them.
    Runner,
    /// They were built beforehand, in this folder or in one above it.
    Separate(PathBuf),
}

pub trait Runner {
    /// For [`run_suite`]. Runs the suite with its usual output. If a test fails, the result has every detail. It is an
    /// error if the runner fails for another reason.
    fn run(&self, launcher: &Launcher, command: &Invocation, detail: Detail) -> Result<Suite>;

    /// Finds the program of this name, and builds it if the runner does that. No test is run.
    fn find_program(
        &self,
        launcher: &Launcher,
        command: &Invocation,
        name: &str,
    ) -> Result<Option<crate::TestProgram>>;

    fn build_tool(&self, _command: &Invocation) -> BuildTool {
        BuildTool::Runner
    }

    /// What to do about tests that have no debug info, as the end of a sentence.
    fn debug_info_remedy(&self) -> &'static str;

    /// False for a command that is taken as one test.
    fn lists_tests(&self) -> bool {
        true
    }
}

/// The adapter for a command, and the command with any leading `env NAME=VALUE` taken into it.
pub fn runner_for(command: &Invocation) -> Result<(Box<dyn Runner>, Invocation)> {
    let command = without_env(command);
    let typed = command.with_words(command.words.first()).typed();
    let file = command.program_file();
    let file = file.with_context(|| format!("cannot run {typed}: there is no such program"))?;
    let name = Path::new(&command.words[0]).file_name().and_then(|it| it.to_str());
    let subcommand = cargo::subcommand(&command).and_then(|index| command.words[index].to_str());
    let runner: Box<dyn Runner> = match (name.unwrap_or_default(), subcommand) {
        ("cargo", Some("test" | "t")) => Box::new(cargo::Cargo),
        ("cargo" | "cargo-nextest", Some("nextest")) if nextest::run_index(&command).is_some() => {
            Box::new(nextest::Nextest)
        }
        ("ctest" | "ctest3", _) => Box::new(ctest::Ctest),
        ("go", _) if command.words.get(1).is_some_and(|it| it == "test") => Box::new(go::Go),
        _ => Box::new(program::Program { harness: Harness::of(&command), file }),
    };
    Ok((runner, command))
}

fn without_env(command: &Invocation) -> Invocation {
    let setting = |word: &std::ffi::OsString| {
        let (name, value) = word.to_str()?.split_once('=')?;
        (!name.starts_with('-')).then(|| (name.into(), value.into()))
    };
    let settings = Vec::from_iter(command.words.iter().skip(1).map_while(setting));
    match (command.words.first(), command.words.get(1 + settings.len())) {
        (Some(first), Some(next)) if first == "env" && !next.as_bytes().starts_with(b"-") => {
            let mut inner = command.with_words(&command.words[1 + settings.len()..]);
            inner.environment.extend(settings);
            inner
        }
        _ => command.clone(),
    }
}

/// The error of a runner that failed although no test did.
#[derive(Debug)]
struct NoVerdict(String);

impl std::fmt::Display for NoVerdict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

fn failed_otherwise(runner: &str, has_run_tests: bool) -> anyhow::Error {
    let what = match has_run_tests {
        true => format!("`{runner}` failed, but not because of a test"),
        false => format!("no test ran, because the build failed or `{runner}` did"),
    };
    anyhow::Error::msg(NoVerdict(what + "; its output above says why"))
}

/// As [`Runner::run`]. If the suite ran and only its tests could not be told apart, it is one test.
pub fn run_suite(
    runner: &dyn Runner,
    launcher: &Launcher,
    command: &Invocation,
    detail: Detail,
) -> Result<Suite> {
    match (runner.run(launcher, command, detail), launcher.shown_status.get()) {
        (Err(error), Some(&status)) if !error.is::<NoVerdict>() => Ok(Suite {
            tests: vec![Test::new(command.typed(), "", program::verdict_of(status))],
            notes: vec![format!("The suite's tests could not be listed: {error:#}.")],
            ..Suite::default()
        }),
        (result, _) => result,
    }
}
