//! `cargo bench --bench window [-- NAME...]`: how soon the window answers, and what a frame costs.
//!
//! Only a window that does not show the runs fails the benchmark, never a time.

#[allow(dead_code, reason = "the faulty lines are another benchmark's")]
#[path = "../bugs/case.rs"]
mod case;
#[allow(dead_code, reason = "only the building of a case is wanted here")]
#[path = "../crates_io.rs"]
mod crates_io;
mod frames;
#[path = "../long_runs.rs"]
mod long_runs;

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use case::Case;
use clap::Parser;

const TTD: &str = env!("CARGO_BIN_EXE_ttd");
const LONG: &str = "billion";

/// Prints a Markdown table of times.
#[derive(Parser)]
struct Options {
    /// Folders of tests/bugs, or `billion` for the long runs of the align benchmark [default: all]
    names: Vec<String>,
    /// Where the programs are built, and kept for the next time
    #[arg(long, default_value = concat!(env!("CARGO_TARGET_TMPDIR"), "/bugs"))]
    folder: PathBuf,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

/// Dropping it ends the process, in a way that lets an X server remove its socket.
struct Started(Child);

impl Drop for Started {
    fn drop(&mut self) {
        let process = nix::unistd::Pid::from_raw(self.0.id() as i32);
        let _ = nix::sys::signal::kill(process, nix::sys::signal::SIGTERM);
        let _ = self.0.wait();
    }
}

fn main() -> Result<()> {
    let Options { names, folder, .. } = Options::parse();
    let (folder, cases) = (std::path::absolute(folder)?, case::all()?);
    let is_wanted = |name: &str| names.is_empty() || names.iter().any(|it| it == name);
    let mut server = Command::new("Xvfb");
    server.args(["-displayfd", "1", "-nolisten", "tcp", "-noreset", "-screen", "0", "1440x900x24"]);
    let mut server = Started(server.stdout(Stdio::piped()).spawn().context("cannot start Xvfb")?);
    let number = server.0.stdout.take().and_then(|it| BufReader::new(it).lines().next());
    let display = format!(":{}", number.context("Xvfb did not start")??);

    println!("| Runs | First frame | Divergence in view | A frame: median | p99 | Longest |");
    println!("|---|--:|--:|--:|--:|--:|");
    for case in &cases {
        let scratch = tempfile::tempdir()?;
        if is_wanted(&case.name) {
            let traces = record(case, &case.build(&folder)?, scratch.path())?;
            println!("| {} | {} |", case.name, table_row(&display, &traces, scratch.path())?);
        }
    }
    if is_wanted(LONG) {
        let (scratch, program) = (tempfile::tempdir()?, long_runs::build(&folder)?);
        let (name, columns) = long_runs::INPUTS[0];
        let traces = long_runs::record(&program, 1.0, columns, scratch.path())?;
        println!(
            "| A billion branches, {name} | {} |",
            table_row(&display, &traces, scratch.path())?
        );
    }
    Ok(())
}

/// The failing run, the good version's run of the same input if there is one, and the passing runs.
fn record(case: &Case, programs: &[PathBuf], scratch: &Path) -> Result<Vec<PathBuf>> {
    let same_input = programs.iter().map(|program| (program, &case.failing));
    let runs = same_input.chain(case.passing.iter().map(|words| (&programs[0], words)));
    let mut traces = Vec::new();
    for (program, words) in runs {
        let trace = scratch.join(format!("{}.ttd", traces.len()));
        let mut record = Command::new(TTD);
        record.args(["record", "-o"]).arg(&trace).arg("--").arg(program).args(words);
        let output = record.current_dir(&case.folder).env_remove("RUST_BACKTRACE").output()?;
        ensure!(trace.exists(), "{}", String::from_utf8_lossy(&output.stderr));
        traces.push(trace);
    }
    Ok(traces)
}

fn table_row(display: &str, traces: &[PathBuf], scratch: &Path) -> Result<String> {
    let [first_frame, in_view] = open(display, traces, scratch)?;
    let times = frames::of_a_tour(TTD, traces)?;
    let [median, high, longest] =
        [50, 99, 100].map(|it| times[(times.len() - 1) * it / 100].as_secs_f64() * 1e3);
    Ok(format!(
        "{first_frame:.2} s | {in_view:.2} s | {median:.1} ms | {high:.1} ms | {longest:.1} ms"
    ))
}

/// The seconds until a real window is shown, which is once it has drawn a frame, and until its
/// title names a line.
fn open(display: &str, traces: &[PathBuf], scratch: &Path) -> Result<[f64; 2]> {
    const PATIENCE: Duration = Duration::from_secs(600);
    let mut gui = Command::new(TTD);
    gui.arg("gui").args(traces).env("DISPLAY", display).env_remove("WAYLAND_DISPLAY");
    let start = Instant::now();
    let mut gui = Started(gui.env("XDG_STATE_HOME", scratch).spawn()?);
    let mut wait_for = |title: &str| {
        let mut search = Command::new("xdotool");
        search.args(["search", "--onlyvisible", "--name", title]).env("DISPLAY", display);
        while !search.output().context("cannot run xdotool")?.status.success() {
            ensure!(
                gui.0.try_wait()?.is_none() && start.elapsed() < PATIENCE,
                "no window had the title {title}"
            );
            std::thread::sleep(Duration::from_millis(30));
        }
        Ok(start.elapsed().as_secs_f64())
    };
    Ok([wait_for("ttd$")?, wait_for(":[0-9]+ - ")?])
}
