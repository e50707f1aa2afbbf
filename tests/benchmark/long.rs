//! `cargo bench --bench long [-- NAME...]`: long runs, and a service.
//!
//! Only a wrong answer fails the benchmark, never a time.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use serde_json::Value;

const TTD: &str = env!("CARGO_BIN_EXE_ttd");

/// Prints Markdown tables of times and sizes.
#[derive(Parser)]
struct Options {
    /// Any of `show`, `diff` and `service` [default: all]
    names: Vec<String>,
    /// How many times longer than usual each run is
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

struct Bench<'a> {
    folder: &'a Path,
    scale: f64,
}

fn main() -> Result<()> {
    let (Options { names, scale, .. }, folder) = (Options::parse(), tempfile::tempdir()?);
    let bench = Bench { folder: folder.path(), scale };
    let run = |name: &str| match name {
        "show" => show(&bench),
        "diff" => diff(&bench),
        "service" => service(&bench),
        _ => anyhow::bail!("there is no benchmark {name}"),
    };
    match names.is_empty() {
        true => ["show", "diff", "service"].into_iter().try_for_each(run),
        false => names.iter().map(String::as_str).try_for_each(run),
    }
}

impl Bench<'_> {
    fn compile(&self, name: &str) -> Result<()> {
        let source = format!("{}/tests/benchmark/inputs/{name}.c", env!("CARGO_MANIFEST_DIR"));
        let status = self.command(&["gcc", "-g", "-o", name, &source]).status()?;
        ensure!(status.success(), "cannot compile {source}");
        Ok(())
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.folder).stdin(Stdio::null());
        command.env("XDG_CACHE_HOME", self.folder.join("cache"));
        command
    }

    /// What it printed, and the seconds that it took.
    fn time(&self, words: &[&str]) -> Result<(Vec<u8>, f64)> {
        let started = Instant::now();
        let output = self.command(words).stderr(Stdio::null()).output()?;
        Ok((output.stdout, started.elapsed().as_secs_f64()))
    }

    fn ask(&self, words: &[&str]) -> Result<(Value, f64)> {
        let (printed, seconds) = self.time(&[&[TTD], words, &["--json"]].concat())?;
        Ok((
            serde_json::from_slice(&printed)
                .with_context(|| format!("`ttd {}` failed", words[0]))?,
            seconds,
        ))
    }

    fn megabytes(&self, name: &str) -> Result<f64> {
        Ok(self.folder.join(name).metadata()?.len() as f64 / 1e6)
    }

    fn rounds(&self, usual: f64) -> String {
        (2 * (usual * self.scale / 2.0) as u64).to_string()
    }
}

fn show(bench: &Bench<'_>) -> Result<()> {
    bench.compile("long_loop")?;
    let program = ["./long_loop", &bench.rounds(3000.0), "50"];
    let native = bench.time(&program)?.1;
    let record = bench.time(&[&[TTD, "record", "-o", "run.ttd"], &program[..]].concat())?.1;
    let (failure, first) = bench.ask(&["show", "run.ttd", "failure", "passed"])?;
    ensure!(failure["values"]["passed"] == "0", "it showed {failure}");
    let (graded, [why, why_again]) = {
        let ask = || bench.ask(&["why", "run.ttd", "failure", "passed"]);
        let (first, second) = (ask()?, ask()?);
        (second.0["chain"][0]["position"].clone(), [first.1, second.1])
    };
    let (half_way, later) =
        bench.ask(&["show", "run.ttd", graded.as_str().context("no chain")?])?;
    ensure!(half_way["function"] == "main", "it showed {half_way}");
    let replay = bench.time(&[TTD, "replay", "run.ttd"])?.1;
    println!(
        "| Native | Record | Trace | `replay` | `show failure` | `show`, half way | `why` | `why` again |"
    );
    println!("|--:|--:|--:|--:|--:|--:|--:|--:|");
    let size = bench.megabytes("run.ttd")?;
    println!(
        "| {native:.1} s | {record:.1} s | {size:.0} MB | {replay:.1} s | {first:.2} s | {later:.2} s | {why:.1} s | {why_again:.1} s |\n"
    );
    Ok(())
}

fn diff(bench: &Bench<'_>) -> Result<()> {
    bench.compile("long_loop")?;
    let rounds = bench.rounds(100.0);
    let record =
        |name, score| bench.time(&[TTD, "record", "-o", name, "./long_loop", &rounds, score]);
    let (record, _) = (record("failing.ttd", "50")?.1, record("passing.ttd", "51")?);
    let (answer, seconds) = bench.ask(&["diff", "failing.ttd", "passing.ttd"])?;
    let is_fault = |it: &Value| it["text"].as_str().is_some_and(|text| text.contains("@fault"));
    let rank = answer["suspects"].as_array().and_then(|all| all.iter().position(is_fault));
    println!("| Record | `diff` | Rank of the faulty line |\n|--:|--:|--:|");
    let (rank, times) = (rank.context("the faulty line is no suspect")? + 1, seconds / record);
    println!("| {record:.1} s | {seconds:.1} s ({times:.0}×) | {rank} |\n");
    Ok(())
}

fn service(bench: &Bench<'_>) -> Result<()> {
    bench.compile("service")?;
    let mut record =
        bench.command(&[TTD, "record", "--keep-last", "10", "-o", "run.ttd", "./service"]);
    let mut recorder = record.stdout(Stdio::piped()).spawn()?;
    let mut port = String::new();
    BufReader::new(recorder.stdout.as_mut().context("no output")?).read_line(&mut port)?;
    let status = format!("/proc/{}/status", recorder.id());
    let resident = || {
        let text = std::fs::read_to_string(&status).ok()?;
        let figure = text.lines().find_map(|line| line.strip_prefix("VmRSS:"))?;
        figure.trim().strip_suffix(" kB")?.parse::<f64>().ok()
    };
    let mut client = TcpStream::connect(("127.0.0.1", port.trim().parse()?))?;
    println!("| After | Requests | Memory of `ttd` | File |\n|--:|--:|--:|--:|");
    let (started, mut requests) = (Instant::now(), 0_u64);
    for part in [0.1, 0.5, 1.0] {
        while started.elapsed() < Duration::from_secs_f64(600.0 * bench.scale * part) {
            requests += 1;
            client.write_all(&requests.to_le_bytes())?;
            client.read_exact(&mut [0; 8])?;
        }
        let (memory, file) = (resident().context("no status")? / 1e3, bench.megabytes("run.ttd")?);
        println!(
            "| {} s | {requests} | {memory:.0} MB | {file:.1} MB |",
            started.elapsed().as_secs()
        );
    }
    client.write_all(&[0; 8])?;
    recorder.wait()?;
    ensure!(
        bench.command(&[TTD, "replay", "run.ttd"]).stderr(Stdio::null()).status()?.success(),
        "it does not replay"
    );
    let (crash, seconds) = bench.ask(&["show", "run.ttd", "failure", "served"])?;
    ensure!(crash["values"]["served"].as_str() == Some(&requests.to_string()), "it showed {crash}");
    let size = bench.megabytes("run.ttd")?;
    println!("\nThe trace of its crash takes {size:.1} MB, and `show failure` {seconds:.2} s.");
    Ok(())
}
