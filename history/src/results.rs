//! What building, testing and analysing a snapshot gave. These are stored, so a field may be added
//! with a default, but none renamed or dropped.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use ttd_text::Untrusted;

use crate::messages::ToolMessage;
use crate::tree::Digest;

/// In the order of the levels of the progress graph, lowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    CompileError,
    Crash,
    WrongAnswer,
    Timeout,
}

impl fmt::Display for FaultKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(match self {
            Self::CompileError => "compile error",
            Self::Crash => "crash",
            Self::WrongAnswer => "wrong answer",
            Self::Timeout => "timeout",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestOutcome {
    Pass,
    Fail(FaultKind),
    NotRun,
}

impl TestOutcome {
    pub fn fault(self) -> Option<FaultKind> {
        match self {
            Self::Fail(kind) => Some(kind),
            Self::Pass | Self::NotRun => None,
        }
    }
}

impl fmt::Display for TestOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pass => formatter.pad("pass"),
            Self::Fail(kind) => kind.fmt(formatter),
            Self::NotRun => formatter.pad("not run"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Judgement {
    /// The [`Tree::digest`](crate::Tree::digest) of what was judged.
    pub content: Digest,
    /// The settings and test lists that the snapshot lacked, and so were read from the project,
    /// each with a hash of what it said. The judgement stands for as long as they say the same.
    pub borrowed: Vec<(String, Digest)>,
    /// Absent if the project has nothing to build.
    pub build: Option<Build>,
    pub stages: Vec<StageResult>,
}

impl Judgement {
    pub fn failed_build(&self) -> Option<&Build> {
        self.build.as_ref().filter(|build| !build.succeeded)
    }

    pub fn tests(&self) -> impl Iterator<Item = &TestResult> + Clone {
        self.stages.iter().flat_map(|stage| &stage.tests)
    }

    pub fn test(&self, name: &str) -> Option<&TestResult> {
        self.tests().find(|test| test.name.raw() == name)
    }

    /// Such as `2 errors: 1 syntax, 1 type`, or `3 of 8 tests fail`.
    pub fn summary(&self) -> Untrusted {
        let failing = self.tests().filter(|test| test.outcome.fault().is_some()).count();
        let text = match (self.failed_build(), failing, self.tests().count()) {
            (Some(build), ..) => return build.summary(),
            (None, _, 0) => String::new(),
            (None, 0, 1) => "1 test".into(),
            (None, 0, all) => format!("{all} tests"),
            (None, _, 1) => "1 test fails".into(),
            (None, 1, all) => format!("1 of {all} tests fails"),
            (None, _, all) => format!("{failing} of {all} tests fail"),
        };
        text.into()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Build {
    pub command: String,
    pub succeeded: bool,
    /// Each with its kind.
    pub errors: Vec<(String, ToolMessage)>,
    pub output: Digest,
}

impl Build {
    pub fn errors_by_kind(&self) -> BTreeMap<&str, usize> {
        let mut counts = BTreeMap::new();
        for (kind, _) in &self.errors {
            *counts.entry(kind.as_str()).or_default() += 1;
        }
        counts
    }

    pub fn summary(&self) -> Untrusted {
        tally("error", &self.errors_by_kind())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StageResult {
    pub name: String,
    pub tests: Vec<TestResult>,
}

impl StageResult {
    /// Such as `5 pass, 2 crash`.
    pub fn summary(&self) -> String {
        let failures = [FaultKind::Crash, FaultKind::WrongAnswer, FaultKind::Timeout];
        let outcomes = [TestOutcome::Pass].into_iter().chain(failures.map(TestOutcome::Fail));
        let parts = outcomes.chain([TestOutcome::NotRun]).filter_map(|outcome| {
            let count = self.tests.iter().filter(|test| test.outcome == outcome).count();
            (count > 0).then(|| format!("{count} {outcome}"))
        });
        if self.tests.is_empty() { "no tests".into() } else { parts.collect::<Vec<_>>().join(", ") }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub name: Untrusted,
    pub outcome: TestOutcome,
    /// How it failed, in a few words.
    #[serde(default, skip_serializing_if = "Untrusted::is_empty")]
    pub detail: Untrusted,
    /// What it printed, if it failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Analysis {
    pub content: Digest,
    pub command: String,
    /// Why the analyser gave no answer, if it gave none.
    pub trouble: Option<String>,
    pub warnings: Vec<ToolMessage>,
    pub output: Digest,
}

impl Analysis {
    pub fn summary(&self) -> Untrusted {
        let mut counts = BTreeMap::new();
        for warning in &self.warnings {
            *counts.entry(warning.rule.as_deref().unwrap_or("other")).or_default() += 1;
        }
        match &self.trouble {
            Some(trouble) => format!("failed: {trouble}").into(),
            None => tally("warning", &counts),
        }
    }
}

fn tally(noun: &str, counts: &BTreeMap<&str, usize>) -> Untrusted {
    let parts: Vec<String> = counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
    Untrusted::from(match (counts.values().sum::<usize>(), counts.keys().next()) {
        (1, Some(kind)) => format!("1 {noun}: {kind}"),
        (0, _) => format!("no {noun}s"),
        (all, _) => format!("{all} {noun}s: {}", parts.join(", ")),
    })
}
