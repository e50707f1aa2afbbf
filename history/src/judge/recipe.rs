//! How one snapshot is built and tested.
//!
//! A snapshot's own `ttd.toml` and test lists are used, since they go with its files. What it
//! lacks is borrowed from the project as it is now, and what neither says follows from a
//! `Cargo.toml` or a makefile.

use std::path::Path;
use std::time::Duration;

use ttd_text::saved;

use crate::config::{CONFIG_FILE, Config};
use crate::error::{Attempt, Error, Result};
use crate::store::Store;
use crate::tree::{Digest, Tree};

const BUILD_TIMEOUT: Duration = Duration::from_secs(1800);
const LISTED_TIMEOUT: Duration = Duration::from_secs(10);
const CARGO_TIMEOUT: Duration = Duration::from_secs(30);
/// One command runs the whole suite.
const MAKE_TIMEOUT: Duration = Duration::from_secs(60);

pub const MAKEFILES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];

#[derive(Clone)]
pub struct TestCommand {
    pub name: String,
    pub words: Vec<String>,
    /// Absolute, or empty for the scratch copy itself.
    pub folder: String,
    pub environment: Vec<(String, String)>,
    pub timeout: Duration,
}

impl TestCommand {
    pub fn shell(command: &str, timeout: Duration) -> Self {
        let words = ["/bin/sh", "-c", command].map(String::from).into();
        Self { name: command.into(), words, folder: String::new(), environment: vec![], timeout }
    }
}

#[derive(Clone)]
pub struct TestStage {
    pub name: String,
    pub tests: Vec<TestCommand>,
}

pub enum TestSuite {
    Listed(Vec<TestStage>),
    /// A target of the makefile, which may compile before it tests.
    Make(TestCommand),
    /// Known only once they are built. Each gets this long.
    Cargo(Duration),
}

pub struct BuildRecipe {
    pub build: Option<String>,
    pub build_timeout: Duration,
    pub suite: TestSuite,
    /// See [`Judgement::borrowed`](crate::Judgement::borrowed).
    pub borrowed: Vec<(String, Digest)>,
}

impl BuildRecipe {
    pub fn of(tree: &Tree, store: &Store, project: &Path) -> Result<Self> {
        let read = |path: &str| tree.file(path).map(|digest| store.blob(digest)).transpose();
        let mut borrowed = Vec::new();
        let config = match read(CONFIG_FILE)?.map(|bytes| Config::parse(&bytes)) {
            Some(Ok(config)) => config,
            _ => {
                let config = current_config(project)?;
                borrowed.push((CONFIG_FILE.into(), Digest::of_json(&config)));
                config
            }
        };
        let mut stages = Vec::new();
        for stage in &config.stages {
            let commands = match read(&stage.tests)?.map(|bytes| commands(&stage.tests, &bytes)) {
                Some(Ok(commands)) => commands,
                _ => {
                    let commands = current_list(project, &stage.tests).unwrap_or_default();
                    borrowed.push((stage.tests.clone(), Digest::of_json(&commands)));
                    commands
                }
            };
            let timeout = stage.timeout.or(config.timeout).unwrap_or(LISTED_TIMEOUT);
            let tests =
                commands.iter().map(|command| TestCommand::shell(command, timeout)).collect();
            stages.push(TestStage { name: stage.name.clone(), tests });
        }
        let makefile = MAKEFILES.iter().find_map(|name| read(name).transpose()).transpose()?;
        let target = makefile.as_deref().and_then(test_target);
        let is_cargo = tree.file("Cargo.toml").is_some();
        let (build, suite) = match (is_cargo, target) {
            (true, _) if stages.is_empty() => {
                (None, TestSuite::Cargo(config.timeout.unwrap_or(CARGO_TIMEOUT)))
            }
            (true, _) => (Some("cargo build --workspace"), TestSuite::Listed(stages)),
            (false, Some(target)) if stages.is_empty() => {
                let timeout = config.timeout.unwrap_or(MAKE_TIMEOUT);
                (
                    Some("make"),
                    TestSuite::Make(TestCommand::shell(&format!("make {target}"), timeout)),
                )
            }
            (false, _) => (makefile.map(|_| "make"), TestSuite::Listed(stages)),
        };
        let build = config.build.or(build.map(String::from));
        let build_timeout = config.build_timeout.unwrap_or(BUILD_TIMEOUT);
        Ok(Self { build, build_timeout, suite, borrowed })
    }

    pub fn has_tests(&self) -> bool {
        !matches!(&self.suite, TestSuite::Listed(stages) if stages.iter().all(|s| s.tests.is_empty()))
    }

    /// Such as ``each is built with `make` and tested with `make check` ``.
    pub fn describe(&self) -> String {
        let tests = match &self.suite {
            TestSuite::Cargo(_) => "its Cargo tests".into(),
            TestSuite::Make(test) => format!("`{}`", test.name),
            TestSuite::Listed(stages) => {
                let stage = |stage: &TestStage| format!("{} ({})", stage.name, stage.tests.len());
                format!("the tests {}", stages.iter().map(stage).collect::<Vec<_>>().join(", "))
            }
        };
        let remedy = format!("a {CONFIG_FILE} (see `ttd watch --help`)");
        match (&self.build, self.has_tests()) {
            (Some(build), true) => format!("each save gets `{build}`, then {tests}"),
            (None, true) => format!("each save gets {tests}"),
            (Some(build), false) => format!(
                "each save gets `{build}`; to test it too, add a `check` target or {remedy}"
            ),
            (None, false) => {
                format!("saves are only stored until there is a Makefile, a Cargo.toml or {remedy}")
            }
        }
    }
}

fn read_current(project: &Path, name: &str) -> Result<Option<Vec<u8>>> {
    let path = project.join(name);
    path.is_file().then(|| std::fs::read(&path).to("read", &path)).transpose()
}

/// The project's `ttd.toml` as it is now, whose test lists must be readable too.
pub fn current_config(project: &Path) -> Result<Config> {
    let config = Config::parse(&read_current(project, CONFIG_FILE)?.unwrap_or_default())?;
    for stage in &config.stages {
        if !project.join(&stage.tests).is_file() {
            let message = format!(
                "there is no file {}; `tests` names a file with one command a line",
                stage.tests
            );
            return Err(Error::Mistake { file: CONFIG_FILE.into(), line: stage.line, message });
        }
        current_list(project, &stage.tests)?;
    }
    Ok(config)
}

fn current_list(project: &Path, name: &str) -> Result<Vec<String>> {
    commands(name, &read_current(project, name)?.unwrap_or_default())
}

/// The hash of what a borrowed file says now.
pub fn current_digest(project: &Path, config: &Config, name: &str) -> Digest {
    match name {
        CONFIG_FILE => Digest::of_json(config),
        _ => Digest::of_json(&current_list(project, name).unwrap_or_default()),
    }
}

fn commands(name: &str, bytes: &[u8]) -> Result<Vec<String>> {
    let lines = saved::lines(bytes).map_err(|line| Error::Mistake {
        file: name.into(),
        line,
        message: "this is not plain text; save the file as UTF-8, with no colour codes".into(),
    })?;
    Ok(lines.iter().map(|(_, line)| single_spaced(line)).collect())
}

/// A command is a test's name, which a change of spacing should leave alone. From the first quote
/// or backslash on, spaces may matter.
fn single_spaced(command: &str) -> String {
    let (plain, rest) = command.split_at(command.find(['"', '\'', '\\']).unwrap_or(command.len()));
    let mut spaced = plain.replace('\t', " ");
    while spaced.contains("  ") {
        spaced = spaced.replace("  ", " ");
    }
    spaced + rest
}

fn test_target(makefile: &[u8]) -> Option<&'static str> {
    let text = saved::decode(makefile);
    let rules = text.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| {
        let (targets, rest) = line.split_once(':')?;
        let is_assignment = targets.contains('=') || rest.trim_start_matches(':').starts_with('=');
        // A rule for a program named `test` only builds it.
        let has_source = |word: &str| [".c", ".cc", ".cpp", ".o"].iter().any(|e| word.ends_with(e));
        Some((targets, rest.split_whitespace().any(has_source))).filter(|_| !is_assignment)
    });
    let mut targets: Vec<(bool, &str)> = Vec::new();
    for (names, has_source) in rules {
        targets.extend(names.split_whitespace().map(|name| (has_source, name)));
    }
    let names = ["check", "test", "tests"];
    let named = |has_source| names.into_iter().find(|name| targets.contains(&(has_source, name)));
    named(false).or_else(|| named(true))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_target_that_tests_is_found() {
        assert_eq!(test_target(b"all: a\ntest check: a\n\t./a\n"), Some("check"));
        assert_eq!(test_target(b"check: check.c\n\tcc check.c\ntest: check\n"), Some("test"));
        assert_eq!(test_target(b"check := 1\n# test: a\na:\n\ttests: no\n"), None);
    }
}
