//! `cargo bench --bench bugs [-- NAME...]`: where `ttd diff` ranks the faulty lines of real bugs.
//!
//! It is given only the recorded runs. Neither a miss nor a time fails the benchmark.

mod case;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

use case::Case;

/// Prints a Markdown table of ranks and times.
#[derive(Parser)]
struct Options {
    /// Folders of tests/bugs [default: all]
    names: Vec<String>,
    /// Where the programs are built, and kept for the next time
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/bugs"))]
    folder: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Options { names, folder, .. } = Options::parse();
    let mut cases = case::all()?;
    cases.retain(|case| names.is_empty() || names.contains(&case.name));
    ensure!(!cases.is_empty(), "tests/bugs has no such case");
    println!("| Case | Kind | Lines run | Rank | All runs | One pair |");
    println!("|---|---|--:|--:|--:|--:|");
    for case in cases {
        let row = table_row(&case, &std::path::absolute(&folder)?);
        let row = row.with_context(|| case.name.clone())?;
        println!("{row}");
    }
    Ok(())
}

fn table_row(case: &Case, folder: &Path) -> Result<String> {
    let (programs, scratch) = (case.build(folder)?, tempfile::tempdir()?);
    let all: Vec<_> = [&case.failing].into_iter().chain(&case.passing).collect();
    let (diff, all_seconds) = record_and_diff(case, &programs, &all, scratch.path())?;
    // The other version's run of the same input, or else the first passing run.
    let pair = &all[..3 - programs.len()];
    let (_, pair_seconds) = record_and_diff(case, &programs, pair, scratch.path())?;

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

fn record_and_diff(
    case: &Case,
    programs: &[PathBuf],
    runs: &[&Vec<String>],
    scratch: &Path,
) -> Result<(Value, f64)> {
    let quote = |word: &String| format!("'{}' ", word.replace('\'', r"'\''"));
    let lines = runs.iter().map(|words| words.iter().map(quote).collect::<String>() + "\n");
    let list = scratch.join("list");
    fs::write(&list, lines.collect::<String>())?;
    let ttd = |command: &str| {
        let mut ttd = Command::new(env!("CARGO_BIN_EXE_ttd"));
        ttd.arg(command)
            .current_dir(&case.folder)
            .env_remove("RUST_BACKTRACE")
            .stdin(Stdio::null());
        ttd
    };
    let start = Instant::now();
    let traces: Vec<_> = (0..programs.len()).map(|n| scratch.join(format!("{n}.ttd"))).collect();
    for (program, trace) in programs.iter().zip(&traces) {
        let mut record = ttd("record");
        record.arg("--each").arg(&list).arg("-o").arg(trace);
        if *trace != traces[0] {
            record.arg("--like").arg(&traces[0]);
        }
        let recorded = record.arg("--").arg(program).output()?;
        ensure!(recorded.status.success(), "{}", String::from_utf8_lossy(&recorded.stderr));
    }
    let diff = ttd("diff").arg("--json").args(&traces).output()?;
    let seconds = start.elapsed().as_secs_f64();
    ensure!(diff.status.code() == Some(1), "{}", String::from_utf8_lossy(&diff.stderr));
    Ok((serde_json::from_slice(&diff.stdout)?, seconds))
}
