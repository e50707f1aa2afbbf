//! Where `ttd diff` ranks a faulty line.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::case::Case;
use crate::{record, timed_json, ttd};

pub const HEAD: &str =
    "| Case | Kind | Lines run | Rank | All runs | One pair |\n|---|---|--:|--:|--:|--:|";

pub fn row(case: &Case, programs: &[PathBuf], scratch: &Path) -> Result<String> {
    let record_and_diff = |runs| -> Result<_> {
        let (traces, recording) = record(case, programs, runs, scratch)?;
        let (diff, seconds) = timed_json(
            ttd(&case.folder, "diff").args(["--json", "--suspects", "200"]).args(traces),
        )?;
        Ok((diff, recording + seconds))
    };
    let (diff, all_seconds) = record_and_diff(usize::MAX)?;
    // The other version's run of the same input, or else the first passing run.
    let (_, pair_seconds) = record_and_diff(3 - programs.len())?;

    let is_faulty = |suspect: &Value| {
        suspect["file"].as_str().is_some_and(|file| Path::new(file).ends_with(&case.fault.file))
            && suspect["line"].as_u64().is_some_and(|line| case.fault.lines.contains(&line))
    };
    let suspects = diff["suspects"].as_array().context("the diff has no suspects")?;
    let rank = match suspects.iter().position(is_faulty) {
        Some(index @ ..10) => (index + 1).to_string(),
        Some(index) => format!("{} **miss**", index + 1),
        None => format!("over {} **miss**", suspects.len()),
    };
    let (Case { name, kind, .. }, lines) = (case, &diff["failing"]["statements"]);
    Ok(format!("| {name} | {kind} | {lines} | {rank} | {all_seconds:.1} s | {pair_seconds:.1} s |"))
}
