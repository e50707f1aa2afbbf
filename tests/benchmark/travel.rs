//! `cargo bench --bench travel [-- NAME...]`: what moving about in a recording costs.
//!
//! Only a wrong result fails the benchmark, never a time. The case `heap` takes several minutes,
//! and runs only when it is named.

#[allow(dead_code, reason = "the recording limits are another benchmark's")]
mod catalogue;
mod inputs;

use std::ops::ControlFlow;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use ttd_replayer::recording::Library;
use ttd_replayer::session::Direction::{Backward, Forward};
use ttd_replayer::session::{
    HitQuery, Session, SessionOptions, Step, StopReason, Stopped, Stops, WatchKind, Watchpoint,
    Where,
};
use ttd_trace_format::{Address, Position, Span, Tick};

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const TRACE: &str = "run.ttd";
const SAMPLES: usize = 60;
/// Every C program calls the first once as it starts, which writes the second.
const EARLY_FUNCTION: &str = "__libc_start_main";
const EARLY_VARIABLE: &str = "&program_invocation_name";

/// Prints a Markdown table of the times of seeks, steps and searches.
#[derive(Parser)]
struct Options {
    /// Workloads of the recording benchmark, `heap` or `protocols`
    #[arg(default_values = ["sqlite", "lua", "protocols"])]
    names: Vec<String>,
    /// How long the case `heap` works
    #[arg(long, default_value_t = 60)]
    seconds: u32,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let options = Options::parse();
    let folder = tempfile::tempdir().context("cannot make a folder for the inputs")?;
    let folder = folder.path();
    if options.names.iter().any(|name| name != "heap" && name != "protocols") {
        inputs::write_all(folder).context("cannot write the inputs")?;
        println!(
            "| Workload | Record | First pass | Checkpoints | Seek, p95 | Step back, p95 \
             | Back to a breakpoint | Back to a write | Conditions a second |"
        );
        println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
    }
    for name in &options.names {
        match catalogue::WORKLOADS.iter().find(|workload| workload.name == name) {
            Some(workload) => println!("| {name} | {} |", table_row(workload.command, folder)?),
            None if name == "heap" => large_heap(folder, options.seconds)?,
            None if name == "protocols" => protocols(folder)?,
            None => bail!("there is no workload {name}"),
        }
    }
    Ok(())
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, Duration), E> {
    let started = Instant::now();
    work().map(|result| (result, started.elapsed()))
}

fn run(words: &[&str], folder: &Path) -> Result<Duration> {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).current_dir(folder).env_remove("LD_LIBRARY_PATH");
    let (status, time) = timed(|| command.stdin(Stdio::null()).stdout(Stdio::null()).status())?;
    ensure!(status.success(), "`{}` ended with {status}", words.join(" "));
    Ok(time)
}

fn record(command: &[&str], folder: &Path) -> Result<Duration> {
    run(&[&[TTD, "record", "-o", TRACE, "--"], command].concat(), folder)
}

fn open_and_explore(folder: &Path) -> Result<Session> {
    let opened = Library::default().open(&folder.join(TRACE))?;
    let recording = opened.first_failing();
    let options = SessionOptions { memory: None, executable: Some(TTD.into()) };
    let mut session = Session::open(recording, recording.choose_image(None)?, &options)?;
    session.replay_mut().explore()?;
    Ok(session)
}

fn seek_at_random(session: &mut Session, random: &mut fastrand::Rng) -> Result<Duration> {
    let tick = Tick(random.u64(..session.end().tick.0));
    let bound = Position { tick, pc: Address(0), ..session.end() };
    Ok(timed(|| session.seek_near(bound))?.1)
}

fn percentile_95(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[(times.len() * 95).div_ceil(100) - 1]
}

fn table_row(command: &[&str], folder: &Path) -> Result<String> {
    let recording = record(command, folder)?;
    let (mut session, pass) = timed(|| open_and_explore(folder))?;
    let (checkpoints, megabytes) =
        (session.replay().checkpoint_count(), session.replay().measure_memory() / 1_000_000);

    let (mut seeks, mut steps, mut places) = (Vec::new(), Vec::new(), Vec::new());
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..SAMPLES {
        seeks.push(seek_at_random(&mut session, &mut random)?);
        let here = session.position();
        places.push(here.pc);
        // The first step back from a new place is the slow one.
        steps.push(timed(|| session.step(Step::Instruction, Backward, &Stops::default()))?.1);
        session.step(Step::Instruction, Forward, &Stops::default())?;
        ensure!(session.position() == here, "a step back and one forward did not return to {here}");
    }

    session.seek(session.end())?;
    let variable =
        session.view()?.evaluate(&session.frame()?, EARLY_VARIABLE)?.bits(&session.view()?);
    let span = Span::new(Address(variable.context("it has no address")?? as u64), 8);
    let breakpoints = vec![session.breakpoint(&Where::Function(EARLY_FUNCTION.into()), None)?];
    let watchpoints = vec![Watchpoint { span, kind: WatchKind::Write }];
    let to_breakpoint = back_to_the_start(&mut session, Stops { breakpoints, ..Stops::default() })?;
    let to_write = back_to_the_start(&mut session, Stops { watchpoints, ..Stops::default() })?;
    let rate = conditions_a_second(&mut session, places)?;

    let (ratio, seek, step) =
        (pass.div_duration_f64(recording), percentile_95(seeks), percentile_95(steps));
    Ok(format!(
        "{recording:.2?} | {pass:.2?} ({ratio:.2}x) | {checkpoints}, {megabytes} MB | {seek:.0?} \
         | {step:.0?} | {to_breakpoint:.0?} | {to_write:.0?} | {:.1} million",
        rate / 1e6
    ))
}

fn back_to_the_start(session: &mut Session, stops: Stops) -> Result<Duration> {
    session.seek(session.end())?;
    let (Stopped { reason, .. }, time) = timed(|| session.resume(Backward, &stops))?;
    let (here, end) = (session.position(), session.end());
    ensure!(
        reason != StopReason::Start && here.tick.0 < end.tick.0 / 20,
        "it stopped at {here}: {reason:?}"
    );
    Ok(time)
}

/// At the address that the seeks met most often. The time includes the replay between the hits.
fn conditions_a_second(session: &mut Session, mut places: Vec<Address>) -> Result<f64> {
    const MOST_HITS: u64 = 5_000_000;
    places.sort();
    let busiest = places.chunk_by(Address::eq).max_by_key(|same| same.len()).context("no seeks")?;
    let place = Where::Address(busiest[0]);
    let query = HitQuery::new(&place);
    let (mut count, mut last) = (0, session.start());
    session.replay_mut().hits(&query, |hit| {
        (count, last) = (count + 1, hit.position);
        if count == MOST_HITS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    let breakpoints =
        vec![session.breakpoint(&place, Some("*(long *)$rsp == 12345 && $rax == 54321"))?];
    let stops = Stops { breakpoints, marks: vec![last], ..Stops::default() };
    session.seek(session.start())?;
    let (Stopped { reason, undecided }, time) = timed(|| session.resume(Forward, &stops))?;
    ensure!(reason == StopReason::Mark(0) && undecided.is_none(), "the condition held");
    Ok(count as f64 / time.as_secs_f64())
}

fn large_heap(folder: &Path, seconds: u32) -> Result<()> {
    std::fs::write(folder.join("heap.c"), include_str!("inputs/heap.c"))?;
    run(&["gcc", "-O2", "-g", "-o", "heap", "heap.c"], folder)?;
    let recording = record(&["./heap", &seconds.to_string()], folder)?;
    let replay = run(&[TTD, "replay", TRACE], folder)?;
    let is_over = Arc::new(AtomicBool::new(false));
    let watcher = std::thread::spawn({
        let is_over = is_over.clone();
        move || peak_of_children(&is_over)
    });
    let (mut session, pass) = timed(|| open_and_explore(folder))?;
    let (checkpoints, mut random) =
        (session.replay().checkpoint_count(), fastrand::Rng::with_seed(1));
    let mut slowest = timed(|| session.seek(session.end()))?.1;
    for _ in 0..4 {
        slowest = slowest.max(seek_at_random(&mut session, &mut random)?);
    }
    is_over.store(true, Ordering::Relaxed);
    let peak =
        watcher.join().ok().context("the memory could not be watched")? as f64 / f64::from(1 << 20);
    println!(
        "heap: record {recording:.1?}, replay {replay:.1?}, first pass {pass:.1?}, \
         {checkpoints} checkpoints, slowest of 5 seeks {slowest:.1?}, peak {peak:.2} GiB"
    );
    Ok(())
}

/// The greatest sum of the workers' proportional set sizes in KiB, measured apart from the session.
fn peak_of_children(is_over: &AtomicBool) -> u64 {
    let field = |path: std::path::PathBuf, name: &str| -> Option<u64> {
        let text = std::fs::read_to_string(path).ok()?;
        text.lines()
            .find_map(|line| line.strip_prefix(name))?
            .split_whitespace()
            .next()?
            .parse()
            .ok()
    };
    let mut peak = 0;
    while !is_over.load(Ordering::Relaxed) {
        let processes =
            std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|entry| entry.path());
        let children = processes
            .filter(|path| field(path.join("status"), "PPid:") == Some(std::process::id().into()));
        peak = peak.max(children.filter_map(|path| field(path.join("smaps_rollup"), "Pss:")).sum());
        std::thread::sleep(Duration::from_secs(1));
    }
    peak
}

/// Asks as an editor and an agent do, through the clients that `tests/run` installs.
fn protocols(folder: &Path) -> Result<()> {
    let script = "import json; print(len(json.dumps([{'n': n} for n in range(100000)])))";
    let recording = record(&["python3d", "-c", script], folder)?;
    let mut clients = Command::new("node");
    clients.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/protocols/latency.js"));
    clients.args([TRACE, "encoder_listencode_dict"]).env("TTD", TTD).current_dir(folder);
    let answer = clients.stderr(Stdio::inherit()).output().context("cannot start node")?;
    ensure!(answer.status.success(), "the clients failed");
    println!(
        "\n| Record | DAP `next` | DAP `stepBack` | DAP `stepIn` | MCP `show` |\n|--:|--:|--:|--:|--:|"
    );
    println!("| {recording:.2?} | {} |", String::from_utf8_lossy(&answer.stdout).trim());
    Ok(())
}
