//! The `diagnose` stage: gives `ttd` each case's program and runs, and nothing about its fault.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;

use crate::answer::{Attempt, Files};
use crate::case::Case;

#[derive(Args)]
pub struct Options {
    /// The ttd to measure
    #[arg(long, global = true, default_value = env!("CARGO_BIN_EXE_ttd"))]
    pub ttd: PathBuf,
    /// Passed to `ttd diff`
    #[arg(long, global = true, value_name = "SECONDS")]
    time: Option<String>,
    /// How many cases to diagnose at once. More than one makes each slower
    #[arg(long, global = true, default_value = "1")]
    jobs: std::num::NonZeroUsize,
    /// Skips the cases that have an answer already
    #[arg(long, global = true)]
    pub resume: bool,
}

pub fn diagnose(cases: &[Case], label: &str, options: &Options) -> Result<()> {
    let ttd = fs::canonicalize(&options.ttd)
        .with_context(|| format!("cannot find {}", options.ttd.display()))?;
    let is_due = |case: &&Case| !options.resume || !Files::of(case, label).attempt.exists();
    let queue = Mutex::new(cases.iter().filter(is_due));
    let work = || -> Result<()> {
        while let Some(case) = queue.lock().ok().and_then(|mut queue| queue.next()) {
            let (files, start) = (Files::of(case, label), Instant::now());
            let run =
                |arguments: &[&str]| output_of(Command::new(&ttd).args(arguments), &case.folder);
            let mut diff = vec!["diff", "t.ttd", "--json", "--suspects", "1000000"];
            diff.extend(options.time.iter().flat_map(|time| ["--time", time]));
            let json = run(&["record", "--each", "list", "-o", "t.ttd", "--", "./prog"])
                .and_then(|_| run(&diff));
            let (seconds, error) = (start.elapsed().as_secs_f64(), json.as_ref().err());
            let attempt = Attempt { seconds, error: error.map(|it| format!("{it:#}")) };
            eprintln!("{}: {seconds:.1} s {}", case.name, attempt.error.as_deref().unwrap_or(""));
            fs::write(files.diff, json.unwrap_or_default())?;
            fs::write(files.attempt, serde_json::to_vec(&attempt)?)?;
        }
        Ok(())
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..options.jobs.get()).map(|_| scope.spawn(work)));
        workers.into_iter().try_for_each(|it| it.join().map_err(|_| anyhow!("a job panicked"))?)
    })
}

pub fn output_of(ttd: &mut Command, folder: &Path) -> Result<Vec<u8>> {
    let output =
        ttd.current_dir(folder).env_remove("RUST_BACKTRACE").stdin(Stdio::null()).output()?;
    let messages = String::from_utf8_lossy(&output.stderr);
    // `diff` exits with 1 when the runs differ, and `test` when a test fails.
    ensure!(
        matches!(output.status.code(), Some(0 | 1)),
        "ttd ended with {}: {}",
        output.status,
        messages.trim_end().lines().last().unwrap_or_default()
    );
    Ok(output.stdout)
}
