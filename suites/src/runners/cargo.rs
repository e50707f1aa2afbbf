//! `cargo test`. It runs untouched. Only afterwards is Cargo asked which programs it ran, and how.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::libtest::{Block, LibtestReader};
use super::program::{add_tests, add_whole};
use super::{Detail, Runner, failed_otherwise};
use crate::arguments::{Options, has_any};
use crate::description::describe;
use crate::{Harness, Invocation, Launcher, Suite, Test, TestProgram, TestVerdict};

pub const DEBUG_INFO_REMEDY: &str = "set `debug = true` and `strip = false` in the Cargo profile";
const DOCTESTS: &str = "doctests";
const GLOBAL_OPTIONS_WITH_VALUE: [&str; 4] = ["--config", "--color", "-Z", "-C"];
const TARGET_OPTIONS: [&str; 10] = [
    "--lib",
    "--bin",
    "--bins",
    "--test",
    "--tests",
    "--example",
    "--examples",
    "--bench",
    "--benches",
    "--all-targets",
];

pub struct Cargo;

/// The index of the first word that is not a toolchain or an option.
pub fn subcommand(command: &Invocation) -> Option<usize> {
    let words = &command.words;
    (1..words.len()).find(|&index| {
        !matches!(words[index].as_bytes().first(), Some(b'-' | b'+'))
            && !GLOBAL_OPTIONS_WITH_VALUE.iter().any(|option| words[index - 1] == *option)
    })
}

/// If it is a Cargo command, has it build in `folder`, whatever the user's options and settings say.
pub fn with_target_folder(command: &Invocation, folder: &Path) -> Invocation {
    let mut moved = command.clone();
    if Path::new(&command.words[0])
        .file_name()
        .is_some_and(|name| name.as_bytes().starts_with(b"cargo"))
        && subcommand(command).is_some_and(|index| {
            ["test", "t", "nextest"].iter().any(|it| command.words[index] == *it)
        })
    {
        moved.words =
            Options { flags: &[], with_value: &["--target-dir"] }.remove_from(&command.words);
        moved = moved
            .with_inserted(own_words(&moved).len(), ["--target-dir".as_ref(), folder.as_os_str()]);
    }
    moved.with_variable("CARGO_TARGET_DIR", folder).with_variable("CARGO_BUILD_BUILD_DIR", folder)
}

fn own_words(command: &Invocation) -> &[std::ffi::OsString] {
    command.words.split(|word| word == "--").next().unwrap_or_default()
}

/// Each program's name in the suite, and its command with the user's filters, in Cargo's order.
fn add_programs(
    launcher: &Launcher,
    command: &Invocation,
    suite: &mut Suite,
) -> Result<Vec<(String, Invocation)>> {
    let own = own_words(command);
    let describing = match has_any(own, &TARGET_OPTIONS) {
        _ if has_any(own, &["--doc"]) => return Ok(Vec::new()),
        true => command.clone(),
        // This leaves out the doctests, which would be compiled again.
        false => command.with_inserted(own.len(), ["--tests"]),
    };
    let named = describe(launcher, &describing, false)?.1.into_iter().map(|program| {
        let file = Path::new(&program.words[0]).file_name().unwrap_or_default().to_string_lossy();
        let target = file.rsplit_once('-').map_or(&*file, |(target, _hash)| target);
        let package = program.variable("CARGO_PKG_NAME").unwrap_or_default();
        let name = match package.to_string_lossy() {
            package if package.replace('-', "_") == target => package.into_owned(),
            package => format!("{package}::{target}"),
        };
        let harness = Harness::of_cargo_test(&program);
        let alone = TestProgram::new(harness, harness.without_suite_options(&program));
        (suite.add_program(&name, alone), program)
    });
    Ok(named.collect())
}

fn add_named_results(suite: &mut Suite, block: &Block, program: &str) {
    let tests = block.results.iter().map(|(name, verdict)| Test::new(name, program, *verdict));
    suite.tests.extend(tests);
}

impl Runner for Cargo {
    fn run(&self, launcher: &Launcher, command: &Invocation, detail: Detail) -> Result<Suite> {
        let (mut reader, mut suite) = (LibtestReader::default(), Suite::default());
        let status = launcher.show(command, &mut reader)?;
        let has_passed = status == Some(0);
        if has_passed && detail == Detail::Verdict && reader.blocks.iter().any(|it| it.count > 0) {
            suite.tests.push(Test::new(command.typed(), "", TestVerdict::Passed));
            return Ok(suite);
        }
        if has_any(own_words(command), &["--no-run"]) && has_passed {
            return Ok(suite);
        }
        let programs = match add_programs(launcher, command, &mut suite) {
            Err(_) if reader.blocks.is_empty() && !has_passed => {
                return Err(failed_otherwise("cargo test", false));
            }
            programs => programs?,
        };
        let goes_on = has_any(own_words(command), &["--no-fail-fast"]) && status.is_some();
        let mut blocks = &reader.blocks[..];
        for (name, program) in &programs {
            let has_stopped = !goes_on && suite.has_failure();
            let harness = suite.programs[name].harness;
            if harness == Harness::None {
                // It prints what it likes, so only a second run tells whether it is the one that failed.
                let verdict = match has_passed || !goes_on && !blocks.is_empty() {
                    _ if has_stopped => TestVerdict::NotReached,
                    true => TestVerdict::Passed,
                    false => launcher.judge(&suite.programs[name], program, launcher.timeout)?,
                };
                suite.tests.push(Test::new(name, name, verdict));
                continue;
            }
            let listing = harness.list(launcher, program)?;
            let index = blocks.iter().position(|block| block.is_of(&listing));
            let verdicts = match index.filter(|_| !has_stopped) {
                Some(index) => {
                    let block;
                    (block, blocks) = (&blocks[index], &blocks[index + 1..]);
                    block.verdicts(launcher, program, &listing)?
                }
                None => {
                    let otherwise =
                        if has_passed { TestVerdict::Passed } else { TestVerdict::NotReached };
                    let known = Block::default().verdicts(launcher, program, &listing)?;
                    let is_unknown = !has_passed && !has_stopped;
                    known.into_iter().map(|it| it.or((!is_unknown).then_some(otherwise))).collect()
                }
            };
            let was_ended = status.is_none() && blocks.is_empty();
            add_tests(launcher, &mut suite, name, listing.into_iter().zip(verdicts), was_ended)?;
        }
        blocks.iter().for_each(|block| add_named_results(&mut suite, block, DOCTESTS));
        if let Some(block) = blocks.last().filter(|_| status.is_none()) {
            let name = block.unfinished.as_deref().unwrap_or("a doctest");
            suite.tests.push(Test::new(name, DOCTESTS, TestVerdict::Hung));
        }
        if !has_passed && !suite.has_failure() {
            // The tests failed only together, or the program did as it ended.
            for (name, program) in &programs {
                let verdict = launcher.judge(&suite.programs[name], program, launcher.timeout)?;
                if verdict.has_failed() {
                    add_whole(&mut suite, name, program, verdict);
                }
            }
        }
        match has_passed || suite.has_failure() {
            true => Ok(suite),
            false => Err(failed_otherwise("cargo test", !reader.blocks.is_empty())),
        }
    }

    fn find_program(
        &self,
        launcher: &Launcher,
        command: &Invocation,
        name: &str,
    ) -> Result<Option<TestProgram>> {
        let mut suite = Suite::default();
        add_programs(launcher, command, &mut suite)?;
        Ok(suite.programs.remove(name))
    }

    fn debug_info_remedy(&self) -> &'static str {
        DEBUG_INFO_REMEDY
    }
}
