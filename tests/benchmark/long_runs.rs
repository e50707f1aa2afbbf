//! Two very long runs of an unoptimised SQLite, which load different data into one table.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::{TTD, case};

const CASE: &str = "sqlite-sum-overflow";
pub const TRACES: [&str; 2] = ["failing.ttd", "passing.ttd"];
/// The rows that make about a billion branches.
const ROWS: u64 = 1_000_000;

/// The two runs' expressions for a column, given the row's number `i`.
pub const INPUTS: [(&str, [&str; 2]); 2] = [
    // One row in 200 takes another way through the same instructions of SQLite's own machine.
    ("one row in 200 differs", ["abs(i % 200 - 3)", "abs(i % 200 - 2)"]),
    // Its machine runs other instructions, and the table's pages fill at other moments.
    (
        "one row in 7 differs",
        ["CASE WHEN i % 7 = 0 THEN i * i ELSE i END", "CASE WHEN i % 7 = 9 THEN i * i ELSE i END"],
    ),
];

pub fn build(folder: &Path) -> Result<PathBuf> {
    let case = case::all()?.into_iter().find(|case| case.name == CASE).context("no SQLite")?;
    Ok(case.build(folder)?.remove(0))
}

/// `length` is a fraction of a billion branches.
pub fn record(
    program: &Path,
    length: f64,
    columns: [&str; 2],
    folder: &Path,
) -> Result<[PathBuf; 2]> {
    let traces = TRACES.map(|name| folder.join(name));
    for (trace, column) in traces.iter().zip(columns) {
        record_one(program, (ROWS as f64 * length) as u64, column, trace)?;
    }
    Ok(traces)
}

fn record_one(program: &Path, rows: u64, column: &str, trace: &Path) -> Result<()> {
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
