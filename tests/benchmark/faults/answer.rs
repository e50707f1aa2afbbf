//! What `diagnose` keeps of a case: the JSON of `ttd diff`, and how long it took.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::case::Case;

/// The two files that are kept for a case.
pub struct Files {
    pub diff: PathBuf,
    pub attempt: PathBuf,
}

impl Files {
    pub fn of(case: &Case, label: &str) -> Self {
        let file = |name| case.folder.join(format!("{label}.{name}.json"));
        Self { diff: file("diff"), attempt: file("attempt") }
    }
}

#[derive(Deserialize, Serialize)]
pub struct Attempt {
    /// To record and to diff.
    pub seconds: f64,
    /// Why there is no JSON.
    pub error: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Confidence {
    High,
    Medium,
    #[default]
    Low,
}

#[derive(Default, Deserialize)]
struct Diff {
    confidence: Confidence,
    suspects: Vec<Listed>,
}

#[derive(Deserialize)]
struct Listed {
    file: Option<String>,
    line: Option<u32>,
    fix: Option<String>,
    ochiai: f64,
    evidence: BTreeMap<String, f64>,
}

/// The names of the kinds of evidence. Elsewhere, a kind is its index here.
#[derive(Default)]
pub struct EvidenceNames(pub Vec<String>);

impl EvidenceNames {
    pub fn index(&mut self, name: &str) -> usize {
        self.0.iter().position(|it| it == name).unwrap_or_else(|| {
            self.0.push(name.into());
            self.0.len() - 1
        })
    }
}

pub struct Suspect {
    pub is_faulty: bool,
    pub has_fix: bool,
    pub ochiai: f64,
    /// Without its zeros.
    pub evidence: Vec<(usize, f64)>,
}

pub struct Answer {
    pub case: Case,
    pub attempt: Attempt,
    pub confidence: Confidence,
    /// In the order of `ttd`. There are none if it failed.
    pub suspects: Vec<Suspect>,
}

fn read<T: for<'a> Deserialize<'a>>(path: &Path) -> Result<T> {
    let parsed = fs::read(path).map(|bytes| serde_json::from_slice(&bytes));
    let context = || format!("cannot read {}", path.display());
    parsed.with_context(context)?.with_context(context)
}

impl Answer {
    /// None if the case has not been diagnosed.
    pub fn load(case: Case, label: &str, names: &mut EvidenceNames) -> Result<Option<Self>> {
        let files = Files::of(&case, label);
        if !files.attempt.exists() {
            return Ok(None);
        }
        let attempt: Attempt = read(&files.attempt)?;
        let diff = if attempt.error.is_some() { Diff::default() } else { read(&files.diff)? };
        let suspects = diff.suspects.into_iter().map(|listed| {
            let evidence = listed.evidence.iter().filter(|(_, value)| **value != 0.0);
            Suspect {
                is_faulty: listed.line.is_some_and(|line| case.fault.lines.contains(&line))
                    && listed.file.is_some_and(|file| Path::new(&file).ends_with(&case.fault.file)),
                has_fix: listed.fix.is_some(),
                ochiai: listed.ochiai,
                evidence: evidence.map(|(name, value)| (names.index(name), *value)).collect(),
            }
        });
        let suspects = suspects.collect();
        Ok(Some(Self { case, attempt, confidence: diff.confidence, suspects }))
    }
}
