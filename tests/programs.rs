//! Holds `ttd` to the programs in `tests/programs/`, with the native run as the oracle.
//!
//! Each file gives these tests:
//! - `native::AREA/NAME`: the program passes its own checks, so a failure elsewhere is `ttd`'s.

#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

#[path = "program_driver/directives.rs"]
mod directives;
#[path = "e2e/harness/mod.rs"]
mod harness;
#[path = "program_driver/program.rs"]
mod program;

use std::fs;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use harness::{Invocation, Outcome, Scratch};
use program::Program;

const TIMEOUT: Duration = Duration::from_secs(30);

/// The folder, inside the scratch one, where the program runs. The trace is kept outside it.
const WORK: &str = "work";

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    set_soft_limit(Resource::RLIMIT_CORE, 0);
    set_soft_limit(Resource::RLIMIT_STACK, 8 << 20);

    let mut trials = Vec::new();
    for program in Program::find_all().into_iter().map(Arc::new) {
        trials.push(trial("native", &program, |program| drop(run_natively(program))));
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// The programs crash and overflow their stacks on purpose, which must be cheap anywhere.
fn set_soft_limit(resource: Resource, value: u64) {
    let (_, hard) = getrlimit(resource).unwrap();
    setrlimit(resource, value.min(hard), hard).unwrap();
}

fn trial(kind: &str, program: &Arc<Program>, test: impl Fn(&Program) + Send + 'static) -> Trial {
    let program = Arc::clone(program);
    Trial::test(format!("{kind}::{}", program.name), move || {
        test(&program);
        Ok(())
    })
}

/// A scratch folder with a copy of the program in [`WORK`].
fn install(program: &Program) -> Scratch {
    let scratch = Scratch::new();
    fs::create_dir(scratch.path(WORK)).unwrap();
    for (name, built) in program.files() {
        scratch.command("install").arg(built).arg(scratch.path(WORK).join(name)).run().success();
    }
    scratch
}

/// Runs the program, after the words of `launcher`, and checks what its directives promise.
fn run(program: &Program, scratch: &Scratch, launcher: &[&str]) -> Outcome {
    let directives = &program.directives;
    let path = format!("./{}", program.file_name());
    let words = [launcher, &[&path]].concat();
    let mut command = Invocation::new(words[0], &scratch.path(WORK)).args(&words[1..]);
    if let Some(input) = &directives.stdin {
        command = command.stdin(input.as_str());
    }
    let outcome = command.timeout(TIMEOUT).run().expect_status(directives.status);
    assert!(!outcome.stdout.is_empty(), "every program prints something: {outcome}");
    match &directives.stderr {
        Some(text) => outcome.expect_stderr(text),
        None => outcome,
    }
}

fn run_natively(program: &Program) -> Outcome {
    run(program, &install(program), &[])
}
