//! Finds the lines that a run executes, in any language, with the breakpoints of `coverage.c`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::line_table::{self, Line};
use super::run::{Outcome, run};
use crate::crates_io;
use crate::program::BENCHMARK;

const LIBRARY: &str = "coverage.so";

pub fn build_library(folder: &Path) -> Result<()> {
    let source = format!("{BENCHMARK}/plant/coverage.c");
    crates_io::run(folder, "cc", &["-O2", "-Wall", "-shared", "-fPIC", "-o", LIBRARY, &source])
}

/// For the `prog` that is in a folder now.
pub struct Coverage {
    folder: PathBuf,
    /// Sorted.
    statements: Vec<(u64, Line)>,
}

impl Coverage {
    pub fn new(folder: &Path, files: &[PathBuf]) -> Result<Self> {
        let mut statements = line_table::statements(&folder.join("prog"), files)?;
        statements.sort_unstable();
        Ok(Self { folder: folder.into(), statements })
    }

    pub fn lines_with_code(&self) -> BTreeSet<Line> {
        self.statements.iter().map(|(_, line)| *line).collect()
    }

    /// Which of the lines that are `watched` the command executes.
    pub fn measure(
        &self,
        command: &[String],
        watched: impl Fn(Line) -> bool,
    ) -> Result<(Outcome, BTreeSet<Line>)> {
        let statements = Vec::from_iter(self.statements.iter().filter(|(_, line)| watched(*line)));
        let sites = || statements.chunk_by(|a, b| a.0 == b.0);
        let (file, library) = (self.folder.join("coverage"), self.folder.join(LIBRARY));
        let table = sites().flat_map(|site| u128::from(site[0].0).to_le_bytes());
        fs::write(&file, Vec::from_iter(table))?;
        let variables = [("COVERAGE", file.as_os_str()), ("LD_PRELOAD", library.as_os_str())];
        let outcome = run(&self.folder, command, &variables)?;
        let table = fs::read(&file)?;
        let hit = sites().zip(table.chunks(16)).filter(|(_, entry)| entry[8] != 0);
        Ok((outcome, hit.flat_map(|(site, _)| site).map(|(_, line)| *line).collect()))
    }
}
