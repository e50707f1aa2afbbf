//! Learns how Cargo and nextest would run each test program, by being the program's runner.

use std::ffi::OsString;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::{Invocation, Launcher, own_executable};

const HELPER: &str = "ttd-describe-test-program";
const FILE_VARIABLE: &str = "TTD_DESCRIPTIONS";
/// Set if the program must then be run, since its output is needed.
const RUN_VARIABLE: &str = "TTD_RUN_DESCRIBED";
const RUNNER_VARIABLES: [&str; 2] = [
    "CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER",
    "CARGO_TARGET_X86_64_UNKNOWN_LINUX_MUSL_RUNNER",
];

/// Runs `command`, and returns its standard output with each test program that it started.
pub fn describe(
    launcher: &Launcher,
    command: &Invocation,
    runs_programs: bool,
) -> Result<(String, Vec<Invocation>)> {
    let file = launcher.scratch_path("programs.json");
    let mut describing = command.clone().with_variable(FILE_VARIABLE, &file);
    for name in RUNNER_VARIABLES {
        let runner = format!("{} {HELPER}", own_executable().display());
        describing = describing.with_variable(name, runner);
    }
    if runs_programs {
        describing = describing.with_variable(RUN_VARIABLE, "1");
    }
    let output = launcher.output_of(&describing)?;
    let is_added = |(name, value): &(OsString, OsString)| {
        let is_ours =
            [FILE_VARIABLE, RUN_VARIABLE].iter().chain(&RUNNER_VARIABLES).any(|it| name == it);
        !is_ours && std::env::var_os(name).as_ref() != Some(value)
    };
    let lines = std::fs::read_to_string(&file).unwrap_or_default();
    let programs = lines.lines().map(|line| {
        let mut program: Invocation = serde_json::from_str(line)?;
        program.environment.retain(is_added);
        Ok(program)
    });
    Ok((output, programs.collect::<Result<_>>()?))
}

/// A program that uses a [`Launcher`] calls this first. It does not return in a describer.
pub fn run_if_describer() {
    let mut words = std::env::args_os().skip(1);
    let Some(file) =
        std::env::var_os(FILE_VARIABLE).filter(|_| words.next() == Some(HELPER.into()))
    else {
        return;
    };
    let ended = add_description(&PathBuf::from(file), words.collect());
    std::process::exit(ended.inspect_err(|error| eprintln!("ttd: {error:#}")).map_or(125, |()| 0))
}

fn add_description(file: &Path, words: Vec<OsString>) -> Result<()> {
    let (folder, environment) = (std::env::current_dir()?, std::env::vars_os().collect());
    let program = Invocation { words, folder, environment, input: None };
    let line = serde_json::to_string(&program)? + "\n";
    std::fs::File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())?;
    match program.words.split_first().filter(|_| std::env::var_os(RUN_VARIABLE).is_some()) {
        Some((path, arguments)) => Err(std::process::Command::new(path).args(arguments).exec())
            .with_context(|| format!("cannot run {}", path.display())),
        None => Ok(()),
    }
}
