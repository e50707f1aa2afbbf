//! What a run of a suite has shown.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use regex::bytes::Regex;
use serde::{Deserialize, Serialize};

use crate::{Harness, Invocation, Launcher};

#[derive(Default)]
pub struct Suite {
    /// Those of one program are in the order in which they ran, as far as that is known.
    pub tests: Vec<Test>,
    /// By [`Test::program`]. Where nothing failed, there may be none.
    pub programs: BTreeMap<String, TestProgram>,
    /// Commands that the failed tests need before them, and after them.
    pub fixtures: [Vec<Invocation>; 2],
    /// What the user should know of how it ran, each a sentence.
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Test {
    /// As its program knows it.
    pub name: String,
    /// A name for its program, which is the same in another build of the project.
    pub program: String,
    pub verdict: TestVerdict,
    /// It is made of other tests of the suite, which are looked at in its place.
    pub has_parts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TestVerdict {
    Passed,
    Failed,
    /// It was ended for taking too long.
    Hung,
    /// The runner tried it again after it had failed, and it passed.
    PassedOnRetry,
    Skipped,
    /// The runner would have run it, but stopped early.
    NotReached,
}

/// A command that runs tests.
#[derive(Clone, Debug)]
pub struct TestProgram {
    pub harness: Harness,
    /// With no choice of tests.
    pub command: Invocation,
    pub pass_rule: PassRule,
}

/// When a test that has exited passes. By default, that is with status 0.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PassRule {
    /// If there are any, one must match the output, and the status does not count.
    pub required: Vec<String>,
    pub forbidden: Vec<String>,
    pub is_inverted: bool,
}

impl TestVerdict {
    pub fn has_failed(self) -> bool {
        matches!(self, Self::Failed | Self::Hung)
    }
}

impl Test {
    pub(crate) fn new(name: impl Into<String>, program: &str, verdict: TestVerdict) -> Self {
        Self { name: name.into(), program: program.into(), verdict, has_parts: false }
    }
}

impl TestProgram {
    pub(crate) fn new(harness: Harness, command: Invocation) -> Self {
        Self { harness, command, pass_rule: PassRule::default() }
    }

    /// The command that runs only these tests.
    pub fn only(&self, names: &[&str]) -> Invocation {
        self.harness.select(&self.command, names)
    }

    /// Runs some tests natively in one process, and gives the verdict of the last. `None` if the
    /// framework does not say.
    pub fn judge_last(&self, launcher: &Launcher, names: &[&str]) -> Result<Option<TestVerdict>> {
        let results =
            crate::runners::run_program(launcher, self.harness, &self.only(names), false)?;
        Ok(results
            .tests
            .into_iter()
            .find(|test| Some(&&*test.0) == names.last())
            .and_then(|test| test.1))
    }

    /// A choice of tests that matches none would pass, so this is asked of another build's program.
    pub fn has_test(&self, launcher: &Launcher, name: &str) -> Result<bool> {
        Ok(match self.harness {
            Harness::None => true,
            // Only a run names its subtests.
            Harness::Go if name.contains('/') => {
                let finished =
                    launcher.run(&self.only(&[name]).and(["-test.v"]), Some(launcher.timeout))?;
                finished.streams[0]
                    .lines()
                    .any(|line| line.strip_prefix("=== RUN   ") == Some(name))
            }
            harness => harness.list(launcher, &self.command)?.iter().any(|it| it == name),
        })
    }
}

impl PassRule {
    pub fn reads_output(&self) -> bool {
        !self.required.is_empty() || !self.forbidden.is_empty()
    }

    pub fn passes(&self, status: u8, output: &[u8]) -> Result<bool> {
        let matches = |patterns: &[String]| {
            patterns.iter().try_fold(false, |has_matched, pattern| {
                // In CMake's patterns a dot matches a newline, and braces are ordinary characters.
                let plain = pattern.replace("\\{", "{").replace("\\}", "}");
                let plain = plain.replace('{', "\\{").replace('}', "\\}");
                let regex = Regex::new(&format!("(?s){plain}"));
                let regex =
                    regex.ok().with_context(|| format!("cannot read the pattern {pattern}"))?;
                anyhow::Ok(has_matched || regex.is_match(output))
            })
        };
        let is_good = if self.required.is_empty() { status == 0 } else { matches(&self.required)? };
        Ok((is_good && !matches(&self.forbidden)?) != self.is_inverted)
    }
}

impl Suite {
    pub fn has_failure(&self) -> bool {
        self.tests.iter().any(|test| test.verdict.has_failed())
    }

    /// A name for each test that no other has. One that several programs use gets its program's too.
    pub fn distinct_names(&self) -> Vec<String> {
        let mut counts: HashMap<&str, usize> = HashMap::new();
        self.tests.iter().for_each(|test| *counts.entry(&test.name).or_default() += 1);
        let name = |test: &Test| match counts[&*test.name] {
            1 => test.name.clone(),
            _ => format!("{} ({})", test.name, test.program),
        };
        self.tests.iter().map(name).collect()
    }

    /// Adds a program under `name`, or under a numbered form of it if that is taken.
    pub(crate) fn add_program(&mut self, name: &str, program: TestProgram) -> String {
        let (mut label, mut number) = (name.to_owned(), 1);
        while self.programs.contains_key(&label) {
            number += 1;
            label = format!("{name} #{number}");
        }
        self.programs.insert(label.clone(), program);
        label
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_decide_as_they_do_in_ctest() {
        let (required, forbidden) = (vec!["a.*{b}".into()], vec!["no".into()]);
        let rule = PassRule { required, forbidden, is_inverted: false };
        assert!(rule.passes(1, b"a\n{b}").unwrap());
        assert!(!rule.passes(0, b"a\n{b} no").unwrap());
        assert!(!rule.passes(0, b"a").unwrap());
        assert!(PassRule { is_inverted: true, ..Default::default() }.passes(1, b"").unwrap());
    }
}
