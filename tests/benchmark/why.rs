//! `cargo bench --bench why`: from a division by zero to a stray write long before it.
//!
//! Only a wrong answer fails the benchmark, never a time.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const PROGRAMS: [&str; 2] = ["samples/late_division.c", "tests/benchmark/inputs/busy_neighbour.c"];
/// At least this many lie between the write and the crash.
const BRANCHES: u64 = 200_000_000;
/// Each takes three or four branches.
const ROUNDS: &str = "70000000";

fn main() -> Result<()> {
    let folder = tempfile::tempdir().context("cannot make a folder to work in")?;
    println!("| Program | Build | Branches between | `replay` | `why` |");
    println!("|---|---|--:|--:|--:|");
    for program in PROGRAMS {
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(program);
        let name = program.rsplit('/').next().unwrap_or(program);
        for level in ["-O0", "-O2"] {
            println!("| `{name}` | `{level}` | {} |", measure(&source, level, folder.path())?);
        }
    }
    Ok(())
}

/// What it wrote, and the seconds that it took.
fn ttd(words: &[&str], folder: &Path) -> Result<(Vec<u8>, f64)> {
    let started = Instant::now();
    let mut command = Command::new(TTD);
    let output = command.args(words).current_dir(folder).stdin(Stdio::null()).output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(words[0] == "record" || output.status.success(), "`ttd {}` failed: {errors}", words[0]);
    Ok((output.stdout, started.elapsed().as_secs_f64()))
}

fn tick(entry: &Value) -> Result<u64> {
    let position = entry["position"].as_str().context("a position is missing")?;
    Ok(position.parse::<ttd_trace_format::Position>().map_err(anyhow::Error::msg)?.tick.0)
}

fn measure(source: &Path, level: &str, folder: &Path) -> Result<String> {
    let mut gcc = Command::new("gcc");
    gcc.args(["-g", level, "-o", "program"]).arg(source).current_dir(folder);
    ensure!(gcc.status()?.success(), "cannot compile {}", source.display());
    ttd(&["record", "-o", "run.ttd", "--", "./program", "8", ROUNDS], folder)?;
    let (_, replay) = ttd(&["replay", "run.ttd"], folder)?;
    let (answer, why) = ttd(&["why", "--json", "run.ttd", "failure"], folder)?;

    let answer: Value = serde_json::from_slice(&answer)?;
    let first = &answer["chain"][0];
    let is_stray = first["source"].as_str().is_some_and(|line| line.contains("@stray"));
    ensure!(is_stray, "the stray write is not first in {answer:#}");
    ensure!(answer["inputs"][0]["source"] == "arg:1", "the argument is not first in {answer:#}");
    let between = tick(&answer)? - tick(first)?;
    ensure!(between >= BRANCHES, "only {between} branches lie between");
    Ok(format!("{} million | {replay:.1} s | {why:.1} s", between / 1_000_000))
}
