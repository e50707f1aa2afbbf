//! `cargo bench --bench align`: what comparing two very long runs costs.
//!
//! Only a wrong result fails the benchmark, never a time.

#[allow(dead_code, reason = "only the building of a case is wanted here")]
#[path = "bugs/case.rs"]
mod case;
#[allow(dead_code, reason = "only the building of a case is wanted here")]
#[path = "crates_io.rs"]
mod crates_io;
mod long_runs;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use long_runs::{INPUTS, TRACES};
use serde_json::Value;
use ttd_analysis::{Comparison, Progress, Runs, Side};
use ttd_replayer::recording::Library;
use ttd_replayer::session::Direction;

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const WINDOWS: u32 = 200;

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
    let program = long_runs::build(&std::path::absolute(folder)?)?;
    println!(
        "| Inputs | Branches a run | Regions | Aligning | All of `ttd diff` | Its CPU time | Peak memory | 60 rows at a position |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    for (name, columns) in INPUTS {
        for length in &lengths {
            let scratch = tempfile::tempdir()?;
            long_runs::record(&program, *length, columns, scratch.path())?;
            println!("| {name} | {} |", table_row(scratch.path())?);
        }
    }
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
