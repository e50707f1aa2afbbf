//! A real program that faults are planted in, as its folder under `programs/` describes it.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Half {
    Tuning,
    Report,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Language {
    C,
    #[serde(rename = "c++")]
    Cpp,
    Rust,
}

/// What tells a failing run from a passing one.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Judge {
    /// `prog INPUT` must exit with 0, and print what it printed without the fault.
    Output,
    /// `prog INPUT EXPECTED` asserts that each result is the one that `prog INPUT` printed.
    Assertions,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Program {
    pub half: Half,
    pub language: Language,
    pub judge: Judge,
    #[serde(rename = "crate")]
    pub package: String,
    pub version: String,
    /// The folder of the crate that holds the library.
    pub sources: String,
    /// The files of C or C++ to compile. If there are none, all of them.
    #[serde(default)]
    pub units: Vec<String>,
    /// Headers that the library's own build would generate. `flags` has their definitions.
    #[serde(default)]
    pub empty_headers: Vec<String>,
    #[serde(default)]
    pub flags: Vec<String>,
    /// Whether it compiles so slowly that faults are first tried many to a build.
    #[serde(default)]
    pub screened: bool,
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    pub folder: PathBuf,
}

impl Program {
    pub fn driver(&self) -> &'static str {
        match self.language {
            Language::C => "driver.c",
            Language::Cpp => "driver.cc",
            Language::Rust => "driver.rs",
        }
    }
}

pub const BENCHMARK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/benchmark/faults");

/// The tuning half comes first.
pub fn all() -> Result<Vec<Program>> {
    let mut programs = Vec::new();
    for entry in fs::read_dir(Path::new(BENCHMARK).join("programs"))? {
        let entry = entry?;
        let (name, folder) = (entry.file_name().to_string_lossy().into_owned(), entry.path());
        let program = serde_json::from_slice(&fs::read(folder.join("program.json"))?)
            .with_context(|| format!("cannot read program.json of {name}"))?;
        programs.push(Program { name, folder, ..program });
    }
    programs.sort_by(|a, b| (a.half, &a.name).cmp(&(b.half, &b.name)));
    Ok(programs)
}
