//! Holds `ttd` to the programs in `tests/programs/`, with the native run as the oracle.
//!
//! Each file gives these tests:
//! - `native::AREA/NAME`: the program passes its own checks, so a failure elsewhere is `ttd`'s.
//! - `replay::AREA/NAME`: recorded, it does what it does natively, and the trace replays to the
//!   same output, with all memory checksummed, once the program and its files are gone.
//! - `chaos::AREA/NAME`: the same under hostile scheduling, for `TTD_CHAOS_RUNS` seeds.
//!
//! A test that passes is reported as ignored if its program found a feature missing.

#![allow(clippy::unwrap_used, reason = "a panic is how a test helper fails")]

#[path = "program_driver/directives.rs"]
mod directives;
#[path = "e2e/harness/mod.rs"]
mod harness;
#[path = "program_driver/missing_features.rs"]
mod missing_features;
#[path = "program_driver/program.rs"]
mod program;

use std::fs;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use libtest_mimic::{Arguments, Trial};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use harness::{Invocation, Outcome, Scratch, TTD};
use missing_features::MissingFeatures;
use program::Program;

const DEFAULT_CHAOS_RUNS: u64 = 3;
const TIMEOUT: Duration = Duration::from_secs(30);

/// The folder, inside the scratch one, where the program runs. The trace is kept outside it.
const WORK: &str = "work";

fn main() -> ExitCode {
    let arguments = Arguments::from_args();
    let chaos_runs = std::env::var("TTD_CHAOS_RUNS").map_or(DEFAULT_CHAOS_RUNS, |runs| {
        runs.parse().expect("TTD_CHAOS_RUNS should be a number")
    });
    set_soft_limit(Resource::RLIMIT_CORE, 0);
    set_soft_limit(Resource::RLIMIT_STACK, 8 << 20);

    let mut trials = Vec::new();
    for program in Program::find_all().into_iter().map(Arc::new) {
        trials.push(trial("native", &program, |program| {
            MissingFeatures::reported_by(&run_natively(program))
        }));
        trials.push(trial("replay", &program, |program| record_and_replay(program, &[])));
        if program.directives.chaos {
            trials.push(trial("chaos", &program, move |program| {
                let mut missing = MissingFeatures::default();
                for seed in 1..=chaos_runs {
                    missing
                        .add(record_and_replay(program, &["--chaos", "--seed", &seed.to_string()]));
                }
                missing
            }));
        }
    }
    libtest_mimic::run(&arguments, trials).exit_code()
}

/// The programs crash and overflow their stacks on purpose, which must be cheap anywhere.
fn set_soft_limit(resource: Resource, value: u64) {
    let (_, hard) = getrlimit(resource).unwrap();
    setrlimit(resource, value.min(hard), hard).unwrap();
}

fn trial(
    kind: &str,
    program: &Arc<Program>,
    test: impl Fn(&Program) -> MissingFeatures + Send + 'static,
) -> Trial {
    let program = Arc::clone(program);
    Trial::ignorable_test(format!("{kind}::{}", program.name), move || {
        Ok(test(&program).completion())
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

fn record_and_replay(program: &Program, options: &[&str]) -> MissingFeatures {
    let directives = &program.directives;
    let scratch = install(program);
    let mut launcher = vec![TTD, "record", "--checksum", "-o", "../run.ttd"];
    launcher.extend(directives.record_options.iter().map(String::as_str));
    launcher.extend(options);
    launcher.push("--");

    let mut recorded = run(program, &scratch, &launcher);
    if !directives.output_varies {
        recorded = recorded.expect_output_of(&run_natively(program));
    }
    let missing = MissingFeatures::reported_by(&recorded);
    if directives.output_varies && !missing.is_empty() {
        let native = run_natively(program);
        let is_the_machines = missing.is_subset(&MissingFeatures::reported_by(&native));
        assert!(is_the_machines, "a feature is missing only under ttd.\n{native}\n{recorded}");
    }
    let notices = recorded.notices();
    match &directives.warning {
        Some(text) => {
            let warned = notices.iter().any(|notice| notice.contains(text));
            assert!(warned, "expected a warning about {text}: {recorded}");
        }
        None => assert!(notices.is_empty(), "expected no warning: {recorded}"),
    }

    scratch.remove(WORK);
    let replayed = scratch.ttd(&["replay", "run.ttd"]).timeout(TIMEOUT).run();
    assert!(replayed.status == 0, "the replay failed.\n{recorded}\n{replayed}");
    replayed.expect_output_of(&recorded);
    missing
}
