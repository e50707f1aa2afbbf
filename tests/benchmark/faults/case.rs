//! A planted fault, and the folder that holds it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::mutation::Kind;
use crate::program::{Half, Judge};

#[derive(Clone, Deserialize, Serialize)]
pub struct Case {
    pub name: String,
    pub program: String,
    pub half: Half,
    pub judge: Judge,
    pub kind: Kind,
    /// How the failing run ends, natively.
    pub failure: String,
    pub fault: Fault,
    #[serde(skip)]
    pub folder: PathBuf,
}

#[derive(Clone, Deserialize, Serialize)]
pub struct Fault {
    /// From the case's folder.
    pub file: String,
    pub function: String,
    /// Naming any of these finds the fault.
    pub lines: Vec<u32>,
    /// Where `original` and `faulty` start.
    pub changed_line: u32,
    pub original: String,
    pub faulty: String,
}

/// The cases that were planted under `folder`, the tuning half first.
pub fn all(folder: &Path) -> Result<Vec<Case>> {
    let entries = fs::read_dir(folder.join("cases"))
        .with_context(|| format!("{} has no cases: run `plant` first", folder.display()))?;
    let mut cases = Vec::new();
    for entry in entries {
        let folder = entry?.path();
        // It is written last, so a case that is being planted has none.
        let description = folder.join("case.json");
        if description.exists() {
            let case = serde_json::from_slice(&fs::read(&description)?)
                .with_context(|| format!("cannot read {}", description.display()))?;
            cases.push(Case { folder, ..case });
        }
    }
    cases.sort_by(|a, b| (a.half, &a.name).cmp(&(b.half, &b.name)));
    Ok(cases)
}
