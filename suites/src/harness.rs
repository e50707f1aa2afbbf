//! The frameworks that put many tests in one program: how to know each, list its tests and choose some.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use anyhow::{Result, ensure};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, ReadCache};

use crate::arguments::Options;
use crate::{Invocation, Launcher, xml};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harness {
    /// Rust's own, or one that copies its command line.
    Libtest,
    Googletest,
    Catch2V2,
    Catch2V3,
    Doctest,
    Go,
    /// The whole command is one test.
    None,
}

/// A part of the name of a symbol that only a program of that framework has. The first that is found counts.
const SYMBOLS: [(&str, Harness); 8] = [
    ("4test16test_main_static", Harness::Libtest),
    ("13libtest_mimic3run", Harness::Libtest),
    ("7testing8internal23MakeAndRegisterTestInfo", Harness::Googletest),
    ("N7testing8UnitTest11GetInstance", Harness::Googletest),
    ("N5Catch7AutoRegC1ENS_6Detail10unique_ptr", Harness::Catch2V3),
    ("N5Catch7AutoRegC2ENS_6Detail10unique_ptr", Harness::Catch2V3),
    ("N5Catch7AutoRegC", Harness::Catch2V2),
    ("N7doctest6detail7regTest", Harness::Doctest),
];

/// Those of googletest that would repeat a test, leave it out, or write the suite's report again.
const GOOGLETEST_SUITE_OPTIONS: Options = Options {
    flags: &["--gtest_filter", "--gtest_output", "--gtest_repeat", "--gtest_shuffle"],
    with_value: &[],
};
const DOCTEST_CHOICES: Options = Options {
    flags: &["-tc", "--test-case", "-dt-tc", "--dt-test-case", "-f", "--first", "-l", "--last"],
    with_value: &[],
};
const DOCTEST_REPORT_OPTIONS: Options = Options {
    flags: &["-o", "--out", "-dt-o", "--dt-out", "-r", "--reporters", "-dt-r", "--dt-reporters"],
    with_value: &[],
};
/// Those of Catch2 that take no value or that choose tests. The word after any other option is its value.
const CATCH2_SUITE_OPTIONS: Options = Options {
    flags: &[
        "-s",
        "--success",
        "-b",
        "--break",
        "-a",
        "--abort",
        "-i",
        "--invisibles",
        "-#",
        "--filenames-as-tags",
        "--allow-running-no-tests",
    ],
    with_value: &["-f", "--input-file", "--order", "--shard-count", "--shard-index"],
};
pub const CATCH2_REPORT_OPTIONS: Options =
    Options { flags: &[], with_value: &["-r", "--reporter", "-o", "--out"] };

fn has_in_sections(path: &Path, sections: &[&str], texts: &[&str]) -> Option<usize> {
    let cache = ReadCache::new(File::open(path).ok()?);
    let file = ElfFile64::<Endianness, _>::parse(&cache).ok()?;
    let contents = sections.iter().filter_map(|name| file.section_by_name(name)?.data().ok());
    let contents = Vec::from_iter(contents);
    texts
        .iter()
        .position(|text| contents.iter().any(|it| memmem::find(it, text.as_bytes()).is_some()))
}

fn with_backslashes(name: &str, special: &str) -> String {
    name.chars().flat_map(|c| special.contains(c).then_some('\\').into_iter().chain([c])).collect()
}

impl Harness {
    /// By the symbols of the command's program, so that no other program is given a framework's options.
    pub fn of(command: &Invocation) -> Self {
        let found = command.program_file().and_then(|path| {
            has_in_sections(&path, &[".dynstr", ".strtab"], &SYMBOLS.map(|it| it.0))
        });
        found.map_or(Self::None, |index| SYMBOLS[index].1)
    }

    /// For a program that Cargo has built as a test, which may be stripped.
    pub(crate) fn of_cargo_test(command: &Invocation) -> Self {
        let is_libtest = Self::of(command) == Self::Libtest
            || command.program_file().is_some_and(|path| {
                has_in_sections(&path, &[".rodata"], &["RUST_TEST_NOCAPTURE"]).is_some()
            });
        if is_libtest { Self::Libtest } else { Self::None }
    }

    /// `command` without the options that are about the suite as a whole.
    pub(crate) fn without_suite_options(self, command: &Invocation) -> Invocation {
        let (program, arguments) = command.words.split_at(1);
        let arguments = match self {
            Self::Libtest => Vec::new(),
            Self::Googletest => GOOGLETEST_SUITE_OPTIONS.remove_from(arguments),
            Self::Doctest => {
                DOCTEST_CHOICES.remove_from(&DOCTEST_REPORT_OPTIONS.remove_from(arguments))
            }
            Self::Catch2V2 | Self::Catch2V3 => {
                let rest =
                    CATCH2_SUITE_OPTIONS.remove_from(&CATCH2_REPORT_OPTIONS.remove_from(arguments));
                let words = Vec::from_iter(rest.iter().map(|word| word.to_string_lossy()));
                let takes_value = |word: &str| {
                    word.starts_with('-')
                        && !word.contains('=')
                        && !["-e", "--nothrow"].contains(&word)
                };
                let is_kept = |&index: &usize| {
                    words[index].starts_with('-') || index > 0 && takes_value(&words[index - 1])
                };
                (0..rest.len()).filter(is_kept).map(|index| rest[index].clone()).collect()
            }
            Self::Go | Self::None => arguments.into(),
        };
        command.with_words(program).and(arguments)
    }

    pub(crate) fn select(self, command: &Invocation, names: &[&str]) -> Invocation {
        let joined = |special, between| {
            Vec::from_iter(names.iter().map(|name| with_backslashes(name, special))).join(between)
        };
        match self {
            Self::Libtest => {
                let options = ["--exact", "--include-ignored", "--nocapture", "--test-threads=1"];
                let alone = command.and(names.iter().chain(&options));
                // Printing a panic's backtrace is many times the work of most tests.
                match command.variable("RUST_BACKTRACE") {
                    Some(errors) => {
                        let errors = command.variable("RUST_LIB_BACKTRACE").unwrap_or(errors);
                        let quiet = alone.with_variable("RUST_BACKTRACE", "0");
                        quiet.with_variable("RUST_LIB_BACKTRACE", errors)
                    }
                    None => alone,
                }
            }
            Self::Googletest => {
                let filter = format!("--gtest_filter={}", names.join(":"));
                let mut alone = command.and([filter]);
                if ["GTEST_OUTPUT", "XML_OUTPUT_FILE"]
                    .iter()
                    .any(|name| command.variable(name).is_some())
                {
                    alone = alone.with_variable("GTEST_OUTPUT", "");
                }
                if command.variable("GTEST_TOTAL_SHARDS").is_some() {
                    alone = alone.with_variable("GTEST_TOTAL_SHARDS", "1");
                    alone = alone.with_variable("GTEST_SHARD_INDEX", "0");
                }
                alone
            }
            Self::Catch2V2 | Self::Catch2V3 => {
                let names = joined("\\,[]~\"", ",");
                // A first word that starts with a dash would be an option.
                command.and([format!("{}{names}", if names.starts_with('-') { "\\" } else { "" })])
            }
            Self::Doctest => {
                let filter = format!("--dt-test-case={}", joined("\\,", ","));
                command.and([&filter, "--dt-case-sensitive"])
            }
            Self::Go => command.and([format!("-test.run={}", go_pattern(names))]),
            Self::None => command.clone(),
        }
    }

    /// The tests that `command` would run, in order. For Go, those are the ones at the top level.
    pub fn list(self, launcher: &Launcher, command: &Invocation) -> Result<Vec<String>> {
        let (program, arguments) = command.words.split_at(1);
        let without =
            |options: Options| command.with_words(program).and(options.remove_from(arguments));
        let listing = match self {
            Self::Libtest => {
                let output =
                    Options { flags: &["-q", "--quiet"], with_value: &["--format", "--logfile"] };
                without(output).with_inserted(1, ["--list", "--format", "terse"])
            }
            Self::Googletest => command.and(["--gtest_list_tests", "--gtest_output="]),
            Self::Catch2V2 => without(CATCH2_REPORT_OPTIONS).and(["--list-test-names-only"]),
            Self::Catch2V3 => {
                without(CATCH2_REPORT_OPTIONS).and(["--list-tests", "--verbosity", "quiet"])
            }
            Self::Doctest => {
                without(DOCTEST_REPORT_OPTIONS).and(["--dt-list-test-cases", "--dt-reporters=xml"])
            }
            Self::Go => command.and(["-test.list=^(Test|Example|Fuzz)"]),
            Self::None => return Ok(Vec::new()),
        };
        let finished = launcher.run(&listing, Some(launcher.timeout))?;
        // Catch2 of version 2 exits with the number of tests.
        let has_listed =
            finished.status.is_some_and(|status| status == 0 || self == Self::Catch2V2);
        ensure!(has_listed, "`{}` cannot list the tests", listing.typed());
        Ok(self.names_in(&finished.streams[0]))
    }

    fn names_in(self, listing: &str) -> Vec<String> {
        let lines = listing.lines().filter(|line| !line.trim().is_empty());
        let names: Vec<String> = match self {
            Self::Libtest => {
                let names = lines
                    .filter_map(|it| it.strip_suffix(": test").or(it.strip_suffix(": benchmark")));
                names.map(String::from).collect()
            }
            Self::Googletest => {
                let mut suite = "";
                let lines = lines.map(|line| line.split("  # ").next().unwrap_or(line));
                let names = lines.filter_map(|line| match line.strip_prefix("  ") {
                    Some(test) => suite.ends_with('.').then(|| format!("{suite}{test}")),
                    None => {
                        suite = line;
                        None
                    }
                });
                names.collect()
            }
            Self::Catch2V2 | Self::Catch2V3 => {
                let lines = lines.filter(|line| !line.starts_with("Randomness seeded to: "));
                let unquoted = lines.map(|line| match line.starts_with("\"#") {
                    true => line.trim_matches('"'),
                    false => line,
                });
                unquoted.map(String::from).collect()
            }
            Self::Doctest => {
                let cases = xml::cases(listing.as_bytes(), "TestCase");
                cases.iter().map(|case| case.element.get("name").into()).collect()
            }
            Self::Go => lines.filter(|line| !line.contains(' ')).map(String::from).collect(),
            Self::None => Vec::new(),
        };
        let mut seen = BTreeSet::new();
        names.into_iter().filter(|name| seen.insert(name.clone())).collect()
    }
}

/// Go matches each level of a subtest's name with one part of a pattern, and reads `|` as "or" before that.
fn go_pattern(names: &[&str]) -> String {
    let level = |part: &str| format!("^{}$", with_backslashes(part, r"\.+*?()|[]{}^$"));
    let pattern = |name: &&str| Vec::from_iter(name.split('/').map(level)).join("/");
    Vec::from_iter(names.iter().map(pattern)).join("|")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_only_for_itself() {
        let chosen = |harness: Harness, names: &[&str]| {
            harness.select(&Invocation::new(["t"], Path::new("/")), names).words[1].clone()
        };
        assert_eq!(
            chosen(Harness::Go, &["TestA/1+1", "TestB"]),
            r"-test.run=^TestA$/^1\+1$|^TestB$"
        );
        assert_eq!(chosen(Harness::Catch2V2, &["-a, [b]", "c"]), r"\-a\, \[b\],c");
        assert_eq!(chosen(Harness::Doctest, &["a, b"]), r"--dt-test-case=a\, b");
    }

    #[test]
    fn the_list_of_googletest_has_comments_and_other_output() {
        let listing =
            "Running main()\n  from x\nA.\n  b\nP/0.  # TypeParam = int\n  c/1  # GetParam() = 3\n";
        assert_eq!(Harness::Googletest.names_in(listing), ["A.b", "P/0.c/1"]);
    }
}
