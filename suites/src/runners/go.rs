//! `go test`. It deletes its test programs and gives them no debug info, so they are built again.

use std::ffi::OsString;

use anyhow::{Context, Result};

use super::go_events::{EventReader, Package, Style};
use super::program::add_whole;
use super::{Detail, Runner, failed_otherwise};
use crate::{Harness, Invocation, Launcher, Suite, Test, TestProgram, TestVerdict};

/// The flags that decide how a program is built, without a value and with one.
const BUILD_FLAGS: [&[&str]; 2] = [
    &["race", "msan", "asan", "buildvcs", "linkshared", "modcacherw"],
    &["C", "tags", "mod", "modfile", "overlay", "ldflags", "gcflags", "asmflags", "pgo"],
];
/// The rest that `go test` knows. Any other flag is the test program's.
const OTHER_FLAGS: [&[&str]; 2] = [
    &[
        "a",
        "n",
        "v",
        "x",
        "c",
        "i",
        "work",
        "cover",
        "trimpath",
        "json",
        "short",
        "failfast",
        "benchmem",
        "fullpath",
        "artifacts",
    ],
    &[
        "run",
        "skip",
        "count",
        "timeout",
        "p",
        "parallel",
        "cpu",
        "shuffle",
        "list",
        "vet",
        "exec",
        "o",
        "bench",
        "benchtime",
        "fuzz",
        "fuzztime",
        "fuzzminimizetime",
        "covermode",
        "coverpkg",
        "coverprofile",
        "cpuprofile",
        "memprofile",
        "memprofilerate",
        "blockprofile",
        "blockprofilerate",
        "mutexprofile",
        "mutexprofilefraction",
        "trace",
        "outputdir",
        "toolexec",
        "compiler",
        "gccgoflags",
        "installsuffix",
        "pkgdir",
        "buildmode",
    ],
];
/// Go's name for a package that is given as a list of files.
const FILES: &str = "command-line-arguments";

pub struct Go;

/// The words after `go test`, sorted.
#[derive(Default)]
struct Arguments {
    /// `-C` and its value, which must come first.
    folder: Vec<OsString>,
    build: Vec<OsString>,
    packages: Vec<OsString>,
    for_program: Vec<OsString>,
    /// The names of the other flags, but for those that are turned off.
    flags: Vec<String>,
}

impl Arguments {
    fn of(command: &Invocation) -> Self {
        let (mut sorted, mut words) = (Self::default(), command.words.iter().skip(2).cloned());
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let Some(flag) = text.strip_prefix('-').map(|it| it.trim_start_matches('-')) else {
                let is_value = !sorted.for_program.is_empty();
                if is_value { &mut sorted.for_program } else { &mut sorted.packages }.push(word);
                continue;
            };
            let (name, value) = flag.split_once('=').map_or((flag, None), |it| (it.0, Some(it.1)));
            let name = name.strip_prefix("test.").unwrap_or(name);
            let takes_value = [BUILD_FLAGS[1], OTHER_FLAGS[1]].iter().any(|it| it.contains(&name));
            let next = if takes_value && value.is_none() { words.next() } else { None };
            if name == "args" {
                sorted.for_program.extend(words.by_ref());
            } else if name == "C" {
                sorted.folder.extend([word].into_iter().chain(next));
            } else if BUILD_FLAGS.iter().any(|it| it.contains(&name)) {
                sorted.build.extend([word].into_iter().chain(next));
            } else if OTHER_FLAGS.iter().any(|it| it.contains(&name)) {
                sorted.flags.extend((value != Some("false")).then(|| name.into()));
            } else {
                sorted.for_program.push(word);
            }
        }
        sorted
    }

    fn has(&self, flag: &str) -> bool {
        self.flags.iter().any(|it| it == flag)
    }
}

fn build(launcher: &Launcher, command: &Invocation, package: &str) -> Result<TestProgram> {
    let arguments = Arguments::of(command);
    let source = match package {
        FILES => arguments.packages.clone(),
        _ => vec![package.into()],
    };
    let go = |verb: &str, before: &[OsString]| {
        // The user's own `-gcflags` must come last.
        let start = command.with_words(&command.words[..1]).and([verb]).and(&arguments.folder);
        launcher.output_of(&start.and(before).and(&arguments.build).and(&source))
    };
    let place = go("list", &["-f={{.Dir}}\n{{with .Module}}{{.Path}}/...{{end}}\n".into()])?;
    let mut place = place.lines();
    let folder = place.next().context("`go list` names no folder")?;
    let own_code = place.next().filter(|it| !it.is_empty()).unwrap_or(package);
    let file = launcher
        .scratch_path("go")
        .join(format!("{}.test", package.rsplit('/').next().unwrap_or(package)));
    let unoptimised = format!("-gcflags={own_code}=-N -l");
    go(
        "test",
        &["-c".into(), "-vet=off".into(), "-o".into(), file.clone().into(), unoptimised.into()],
    )?;
    let short = arguments.has("short").then_some("-test.short");
    let mut program = command.with_words([file]).and(["-test.paniconexit0"]).and(short);
    program.folder = folder.into();
    Ok(TestProgram::new(Harness::Go, program.and(&arguments.for_program)))
}

/// A test that did not end was running when its program died, unless a subtest of it was.
fn tests_of(name: &str, package: &Package, was_ended: bool) -> Vec<Test> {
    let cut_off =
        if was_ended || package.has_timed_out { TestVerdict::Hung } else { TestVerdict::Failed };
    let is_cut_off = was_ended || package.has_failed;
    let mut tests = Vec::from_iter(package.tests.iter().map(|test| {
        let otherwise = match test.name.starts_with("Benchmark") {
            // No event says that a benchmark has passed.
            true if !is_cut_off => TestVerdict::Passed,
            is_benchmark if is_benchmark || test.is_paused || !is_cut_off => {
                TestVerdict::NotReached
            }
            _ => cut_off,
        };
        Test::new(&test.name, name, test.verdict.unwrap_or(otherwise))
    }));
    let mut parents = std::collections::HashSet::new();
    for test in &tests {
        let ancestors = test.name.match_indices('/').map(|(at, _)| &test.name[..at]);
        parents.extend(ancestors.map(|parent| (parent.to_owned(), test.verdict.has_failed())));
    }
    // One that failed by itself, with no subtest failing, is looked at as it is.
    for test in &mut tests {
        test.has_parts = parents.contains(&(test.name.clone(), test.verdict.has_failed()));
    }
    tests
}

impl Runner for Go {
    fn run(&self, launcher: &Launcher, command: &Invocation, detail: Detail) -> Result<Suite> {
        let arguments = Arguments::of(command);
        let style = match arguments.packages.is_empty() {
            _ if arguments.has("json") => Style::Events,
            _ if arguments.has("v") || arguments.has("list") => Style::Verbose,
            _ if arguments.has("bench") || arguments.has("fuzz") => Style::Benchmarks,
            true => Style::OnePackage,
            false => Style::Usual,
        };
        let mut reader = EventReader::new(
            style,
            ["timeout", "bench", "fuzz"].iter().any(|it| arguments.has(it)),
        );
        let mut running = command.with_inserted(2 + arguments.folder.len(), ["-json"]);
        // Go is killed at an interruption, and cannot remove its own temporary folder then.
        if command.variable("GOTMPDIR").is_none() {
            let folder = launcher.scratch_path("go");
            std::fs::create_dir(&folder)?;
            running = running.with_variable("GOTMPDIR", folder);
        }
        let status = launcher.show(&running, &mut reader)?;

        let mut suite = Suite::default();
        for (name, package) in &reader.packages {
            let tests = tests_of(name, package, status.is_none());
            let has_failed_test = tests.iter().any(|test| test.verdict.has_failed());
            let has_failed = has_failed_test || package.has_failed && package.has_run;
            suite.tests.extend(tests);
            if !has_failed && (detail < Detail::Programs || package.tests.is_empty()) {
                continue;
            }
            let program = build(launcher, command, name)?;
            if has_failed && !has_failed_test {
                add_whole(
                    &mut suite,
                    &format!("{name}.test"),
                    &program.command,
                    TestVerdict::Failed,
                );
            } else if has_failed && !arguments.has("run") && !arguments.has("skip") {
                // A panic ends the program, and the tests after it are never named.
                let is_new = |test: &String| !package.indexes.contains_key(test);
                let listing = Harness::Go.list(launcher, &program.command).unwrap_or_default();
                let rest = listing.into_iter().filter(is_new);
                suite.tests.extend(rest.map(|test| Test::new(test, name, TestVerdict::NotReached)));
            }
            suite.programs.insert(name.clone(), program);
        }
        // Older releases have no events for benchmarks.
        if status == Some(0) && suite.tests.is_empty() && arguments.has("bench") {
            suite.tests.push(Test::new(command.typed(), "", TestVerdict::Passed));
        }
        match status == Some(0) || suite.has_failure() {
            true => Ok(suite),
            false => Err(failed_otherwise("go test", !suite.tests.is_empty())),
        }
    }

    fn find_program(
        &self,
        launcher: &Launcher,
        command: &Invocation,
        name: &str,
    ) -> Result<Option<TestProgram>> {
        build(launcher, command, name)
            .map(|it| Some(it).filter(|it| it.command.program_file().is_some()))
    }

    fn debug_info_remedy(&self) -> &'static str {
        "take -s and -w out of -ldflags"
    }
}
