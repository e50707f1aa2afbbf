//! `cargo bench --bench align`: what comparing two very long runs costs.
//!
//! The program is an unoptimised SQLite, and the two inputs load different data into one table.
//! Only a wrong result fails the benchmark, never a time.

#[allow(dead_code, reason = "only the building of a case is wanted here")]
#[path = "bugs/case.rs"]
mod case;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;
use ttd_analysis::{Comparison, Progress, Runs, Side};
use ttd_replayer::recording::Library;
use ttd_replayer::session::Direction;

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const CASE: &str = "sqlite-sum-overflow";
const TRACES: [&str; 2] = ["failing.ttd", "passing.ttd"];
/// The rows that make about a billion branches.
const ROWS: u64 = 1_000_000;
const WINDOWS: u32 = 200;

/// The two runs' expressions for a column, given the row's number `i`.
const INPUTS: [(&str, [&str; 2]); 2] = [
    ("one row in 200 differs", ["abs(i % 200 - 3)", "abs(i % 200 - 2)"]),
    // SQLite's own machine runs other instructions, and the table's pages fill at other moments.
    (
        "one row in 7 differs",
        ["CASE WHEN i % 7 = 0 THEN i * i ELSE i END", "CASE WHEN i % 7 = 9 THEN i * i ELSE i END"],
    ),
];

/// Prints a Markdown table of times and memory. `ttd diff` shows its progress meanwhile.
#[derive(Parser)]
struct Options {
    /// The lengths of the runs, as fractions of a billion branches
    #[arg(default_values_t = [0.1, 1.0])]
    lengths: Vec<f64>,
    /// Where SQLite is built, and kept for the next time
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/bugs"))]
    folder: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Options { lengths, folder, .. } = Options::parse();
    let case = case::all()?.into_iter().find(|case| case.name == CASE).context("no SQLite")?;
    let program = case.build(&std::path::absolute(folder)?)?.remove(0);
    println!(
        "| Inputs | Branches a run | Regions | Aligning | All of `ttd diff` | Its CPU time | Peak memory | 60 rows at a position |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, columns) in INPUTS {
        for length in &lengths {
            let scratch = tempfile::tempdir()?;
            for (trace, column) in TRACES.into_iter().zip(columns) {
                record(
                    &program,
                    (ROWS as f64 * length) as u64,
                    column,
                    &scratch.path().join(trace),
                )?;
            }
            println!("| {name} | {} |", table_row(scratch.path())?);
        }
    }
    Ok(())
}

fn record(program: &Path, rows: u64, column: &str, trace: &Path) -> Result<()> {
    let script = trace.with_file_name("load.sql");
    let numbers =
        format!("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {rows})");
    let load = format!("{numbers} INSERT INTO t SELECT i, 1000 + {column}, 'row' || i FROM n;");
    fs::write(&script, format!("CREATE TABLE t(a INTEGER PRIMARY KEY, b, c); {load}"))?;
    let mut record = Command::new(TTD);
    record.args(["record", "-o"]).arg(trace).arg("--").arg(program).arg(script);
    let status = record
        .args(["SELECT count(*) FROM t", &rows.to_string()])
        .stdout(Stdio::null())
        .status()?;
    ensure!(status.success(), "recording SQLite ended with {status}");
    Ok(())
}

fn table_row(folder: &Path) -> Result<String> {
    let mut diff = Command::new("/usr/bin/time");
    diff.args(["-q", "-f", "%e %U %S %M", "-o", "usage", TTD, "diff", "--json"]).args(TRACES);
    let output = diff.current_dir(folder).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.code() == Some(1), "ttd diff ended with {}", output.status);
    let regions = serde_json::from_slice::<Value>(&output.stdout)?["region_count"].clone();
    let usage = fs::read_to_string(folder.join("usage"))?;
    let usage = usage.split_whitespace().map(str::parse).collect::<Result<Vec<f64>, _>>()?;
    let [seconds, user, system, kibibytes] = usage[..] else {
        anyhow::bail!("time gave {usage:?}")
    };

    let runs = Runs::open(&Library::new(Default::default()), &TRACES.map(|it| folder.join(it)))?;
    let start = Instant::now();
    let comparison = Comparison::align(&runs, &Default::default(), &Progress::default())?;
    let aligning = start.elapsed().as_secs_f64();
    let (alignment, failing) = (&comparison.alignment, &comparison.failing);
    let branches = failing.recording.image(failing.image)?.end_tick().0;
    let (mut random, start) = (fastrand::Rng::with_seed(1), Instant::now());
    for _ in 0..WINDOWS {
        let tick = ttd_trace_format::Tick(random.u64(..branches));
        let position =
            ttd_trace_format::Position { image: failing.image, tick, ..Default::default() };
        let row = alignment.row_at(Side::Failing, position)?.context("a position has no row")?;
        ensure!(!alignment.rows(row, Direction::Forward, 60, None)?.is_empty(), "a row is missing");
    }
    let window = (start.elapsed() / WINDOWS).as_secs_f64() * 1e3;
    Ok(format!(
        "{:.0} M | {regions} | {aligning:.1} s | {seconds:.1} s | {:.1} s | {:.0} MB | {window:.2} ms",
        branches as f64 / 1e6,
        user + system,
        kibibytes * 1024.0 / 1e6
    ))
}
