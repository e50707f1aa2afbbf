//! `cargo bench --bench workloads [-- NAME...]`: what recording and replaying cost.
//!
//! A workload is first checked: recorded and replayed, it must give its native output. Then native,
//! recorded and replayed runs alternate, so that a noisy machine slows all three alike, and each
//! figure is the median over the rounds. Only a wrong result fails the benchmark, never a time.

mod baselines;
mod catalogue;
mod checks;
mod inputs;
mod memory;
mod shared_memory;

use std::fs;
use std::path::Path;
use std::process::{Command, ExitCode, Output, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use catalogue::{WORKLOADS, Workload};

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const TRACE: &str = "run.ttd";
const RECORD: &[&str] = &[TTD, "record", "-o", TRACE, "--"];
const REPLAY: &[&str] = &[TTD, "replay", TRACE];

/// GNU time reports the peak resident size of the largest process, in KiB.
const PEAK_FILE: &str = "peak";
const MEASURE_PEAK: &[&str] = &["/usr/bin/time", "-f", "%M", "-o", PEAK_FILE];

const HEADING: &str = "\
| Workload | Stresses | Native | Record | Limit | Goal | Replay | Valgrind | QEMU | Trace \
| Peak memory: native, record, replay |
|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|";

/// Prints a Markdown table of recording and replay times, as multiples of the native time.
#[derive(Parser)]
struct Options {
    /// The workloads to run [default: all]
    #[arg(value_parser = PossibleValuesParser::new(WORKLOADS.iter().chain(shared_memory::WORKLOADS).map(|it| it.name)))]
    names: Vec<String>,
    /// Choose from the databases and OpenMP instead, which need PostgreSQL and LMDB to be installed
    #[arg(long)]
    shared_memory: bool,
    /// How many times to alternate the runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Leave out Valgrind and QEMU, which take most of the time
    #[arg(long)]
    no_baselines: bool,
    /// Measure the recorder's own memory instead, at the usual length and ten times that
    #[arg(long)]
    memory: bool,
    /// Measure `ttd check` beside memcheck and helgrind instead
    #[arg(long, conflicts_with = "memory")]
    checks: bool,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    let folder = tempfile::tempdir().context("cannot make a folder for the inputs")?;
    inputs::write_all(folder.path()).context("cannot write the inputs")?;
    let all = if options.shared_memory { shared_memory::WORKLOADS } else { WORKLOADS };
    let is_chosen = |it: &&Workload| {
        options.names.is_empty() || options.names.iter().any(|name| name == it.name)
    };
    let chosen = Vec::from_iter(all.iter().filter(is_chosen));
    ensure!(!chosen.is_empty(), "those workloads are in the other table; see --shared-memory");
    if options.shared_memory {
        shared_memory::prepare(folder.path()).context("cannot prepare the databases")?;
    }

    println!(
        "{}",
        match options {
            Options { memory: true, .. } => memory::HEADING,
            Options { checks: true, .. } => checks::HEADING,
            _ => HEADING,
        }
    );
    let mut status = ExitCode::SUCCESS;
    for workload in chosen {
        let row = match options {
            Options { memory: true, .. } => memory::table_row(workload, folder.path()),
            Options { checks: true, .. } => checks::table_row(workload, folder.path()),
            _ => table_row(workload, folder.path(), &options),
        };
        match row {
            Ok(row) => println!("{row}"),
            Err(error) => {
                eprintln!("{}: {error:#}", workload.name);
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

fn table_row(workload: &Workload, folder: &Path, options: &Options) -> Result<String> {
    let Workload { name, stresses, command: native, limit, goal, .. } = *workload;
    let record = &[RECORD, native].concat();

    let (expected, native_peak) = observe(native, folder)?;
    let (recorded, record_peak) = observe(record, folder)?;
    let (replayed, replay_peak) = observe(REPLAY, folder)?;
    for (what, output) in [("recorded", recorded), ("replayed", replayed)] {
        ensure!(output.stdout == expected.stdout, "the {what} output is not the native output");
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.stderr == expected.stderr, "the {what} run's errors differ: {stderr}");
    }
    let trace_size = fs::metadata(folder.join(TRACE))?.len() as f64 / 1e6;

    let (mut native_times, mut record_ratios, mut replay_ratios) = (vec![], vec![], vec![]);
    for _ in 0..options.rounds {
        fs::remove_file(folder.join(TRACE))?;
        let native_time = seconds(native, folder)?;
        native_times.push(native_time);
        record_ratios.push(seconds(record, folder)? / native_time);
        replay_ratios.push(seconds(REPLAY, folder)? / native_time);
    }
    let [native_time, record_ratio, replay_ratio] =
        [native_times, record_ratios, replay_ratios].map(median);
    let over = if record_ratio > limit { " **over**" } else { "" };
    let [valgrind, qemu] = match options.no_baselines {
        true => Default::default(),
        false => baselines::cells(workload, folder, native_time),
    };
    Ok(format!(
        "| {name} | {stresses} | {native_time:.3} s | {record_ratio:.2}{over} | {limit} | {goal} \
         | {replay_ratio:.2} | {valgrind} | {qemu} | {trace_size:.1} MB \
         | {native_peak:.0}, {record_peak:.0}, {replay_peak:.0} MB |"
    ))
}

fn command(words: &[&str], folder: &Path, output: fn() -> Stdio) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder);
    // Cargo's library path would add failing searches to every native start.
    command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).stdout(output()).stderr(output());
    command
}

fn run(words: &[&str], folder: &Path, output: fn() -> Stdio) -> Result<Output> {
    let result = command(words, folder, output)
        .output()
        .with_context(|| format!("cannot start {}; tests/run installs missing tools", words[0]))?;
    let stderr = String::from_utf8_lossy(&result.stderr);
    ensure!(
        result.status.success(),
        "`{}` ended with {}: {stderr}",
        words.join(" "),
        result.status
    );
    Ok(result)
}

/// A command's output, and the peak size of its largest process in MB.
fn observe(words: &[&str], folder: &Path) -> Result<(Output, f64)> {
    let output = run(&[MEASURE_PEAK, words].concat(), folder, Stdio::piped)?;
    Ok((output, peak_in_megabytes(folder)?))
}

fn peak_in_megabytes(folder: &Path) -> Result<f64> {
    let kibibytes: f64 = fs::read_to_string(folder.join(PEAK_FILE))?.trim().parse()?;
    Ok(kibibytes * 1024.0 / 1e6)
}

fn seconds(words: &[&str], folder: &Path) -> Result<f64> {
    let start = Instant::now();
    run(words, folder, Stdio::null)?;
    Ok(start.elapsed().as_secs_f64())
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}
