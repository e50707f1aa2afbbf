//! `cargo bench --bench bugs [-- NAME...]`: how near `diff`, `regress` and `explain` come to the faults
//! of real bugs, and whether `reach` gets to error branches of real parsers.
//!
//! They are given only runs and programs. Neither a miss nor a time fails the benchmark.

mod case;
#[path = "../crates_io.rs"]
mod crates_io;
mod ranking;
mod reaching;
mod regressions;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use serde_json::Value;

use case::Case;

/// Prints Markdown tables.
#[derive(Parser)]
struct Options {
    /// Folders of tests/bugs [default: all]
    names: Vec<String>,
    /// Whose table to make [default: all]
    #[arg(long)]
    command: Vec<Subject>,
    /// Where the programs are built, and kept for the next time
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/bugs"))]
    folder: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Subject {
    Diff,
    Regress,
    Explain,
    Reach,
}

/// Makes a case's row, given its programs and a scratch folder.
type Row = fn(&Case, &[PathBuf], &Path) -> Result<String>;

fn main() -> Result<()> {
    let Options { names, command, folder, .. } = Options::parse();
    let (mut cases, folder) = (case::all()?, std::path::absolute(folder)?);
    cases.retain(|case| names.is_empty() || names.contains(&case.name));
    ensure!(!cases.is_empty(), "tests/bugs has no such case");
    let is_wanted = |subject| command.is_empty() || command.contains(&subject);
    let tables: [(Subject, &str, Row); 3] = [
        (Subject::Diff, ranking::HEAD, ranking::row),
        (Subject::Regress, regressions::REGRESS_HEAD, regressions::regress_row),
        (Subject::Explain, regressions::EXPLAIN_HEAD, regressions::explain_row),
    ];
    for (subject, head, row) in tables.into_iter().filter(|it| is_wanted(it.0)) {
        println!("\n{head}");
        for case in cases.iter().filter(|it| subject == Subject::Diff || it.kind == "regression") {
            let row = row(case, &case.build(&folder)?, tempfile::tempdir()?.path());
            println!("{}", row.with_context(|| case.name.clone())?);
        }
    }
    if is_wanted(Subject::Reach) { reaching::print_table(&folder) } else { Ok(()) }
}

fn ttd(folder: &Path, command: &str) -> Command {
    let mut ttd = Command::new(env!("CARGO_BIN_EXE_ttd"));
    ttd.arg(command).current_dir(folder).env_remove("RUST_BACKTRACE").stdin(Stdio::null());
    ttd
}

/// Its document, and the seconds that it took.
fn timed_json(command: &mut Command) -> Result<(Value, f64)> {
    let (start, output) = (Instant::now(), command.output()?);
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok((serde_json::from_slice(&output.stdout)?, start.elapsed().as_secs_f64()))
}

/// A trace for each program, and the seconds that all took.
fn record(
    case: &Case,
    programs: &[PathBuf],
    runs: usize,
    scratch: &Path,
) -> Result<(Vec<PathBuf>, f64)> {
    let quote = |word: &String| format!("'{}' ", word.replace('\'', r"'\''"));
    let runs = [&case.failing].into_iter().chain(&case.passing).take(runs);
    let list = scratch.join("list");
    fs::write(
        &list,
        String::from_iter(runs.map(|words| String::from_iter(words.iter().map(quote)) + "\n")),
    )?;
    let start = Instant::now();
    let traces: Vec<_> = (0..programs.len()).map(|n| scratch.join(format!("{n}.ttd"))).collect();
    for (program, trace) in programs.iter().zip(&traces) {
        let mut record = ttd(&case.folder, "record");
        record.arg("--each").arg(&list).arg("-o").arg(trace);
        if *trace != traces[0] {
            record.arg("--like").arg(&traces[0]);
        }
        let recorded = record.arg("--").arg(program).output()?;
        ensure!(recorded.status.success(), "{}", String::from_utf8_lossy(&recorded.stderr));
    }
    Ok((traces, start.elapsed().as_secs_f64()))
}
