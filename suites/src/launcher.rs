//! Starts the commands of a suite. Each runs under a reaper, so nothing of it is left afterwards.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::TempDir;
use ttd_children::Cleanup;
use ttd_children::reaper::{self, Finished};

use crate::relay::{self, OutputReader};
use crate::{Invocation, TestProgram, TestVerdict};

pub struct Launcher {
    cleanup: Cleanup,
    scratch: TempDir,
    paths: AtomicUsize,
    /// How long one test may take.
    pub timeout: Duration,
    /// Standard output is taken, so the suite's goes to standard error.
    pub(crate) shows_on_stderr: bool,
    /// That of the command whose output was shown, once it has ended.
    pub(crate) shown_status: OnceLock<Option<i32>>,
}

impl Launcher {
    pub fn new(cleanup: Cleanup, timeout: Duration, shows_on_stderr: bool) -> Result<Self> {
        let scratch = cleanup.temporary_folder("ttd-test-");
        let scratch = scratch.context("cannot make a temporary folder; set TMPDIR")?;
        let (paths, shown_status) = Default::default();
        Ok(Self { cleanup, scratch, paths, timeout, shows_on_stderr, shown_status })
    }

    /// A new path in a private folder, which is removed with the launcher.
    pub fn scratch_path(&self, name: &str) -> PathBuf {
        let number = self.paths.fetch_add(1, Ordering::Relaxed);
        let path = self.scratch.path().join(format!("{number}-{name}"));
        std::path::absolute(&path).unwrap_or(path)
    }

    fn command(invocation: &Invocation) -> Command {
        let mut command = reaper::command();
        command.args(&invocation.words).envs(invocation.environment.iter().cloned());
        if std::env::current_dir().ok().as_deref() != Some(Path::new(&invocation.folder)) {
            command.current_dir(&invocation.folder).env("PWD", &invocation.folder);
        }
        invocation.input.iter().for_each(|file| reaper::set_input(&mut command, file));
        command
    }

    /// Runs a command with nothing shown.
    pub fn run(&self, invocation: &Invocation, timeout: Option<Duration>) -> Result<Finished> {
        reaper::run_within(&self.cleanup, Self::command(invocation), timeout)
            .with_context(|| format!("cannot run a command in {}", invocation.folder.display()))
    }

    /// The standard output of a command that must succeed. The error quotes its first complaint.
    pub fn output_of(&self, invocation: &Invocation) -> Result<String> {
        let Finished { status, streams: [output, errors], .. } = self.run(invocation, None)?;
        if status == Some(0) {
            return Ok(output);
        }
        let text = anstream::adapter::strip_str(&(errors + &output)).to_string();
        let lines = || text.lines().map(str::trim).filter(|line| !line.is_empty());
        let is_error = |line: &&str| line.to_lowercase().contains("error");
        let complaint = lines().find(is_error).or(lines().next_back()).unwrap_or("no message");
        let start = invocation.with_words(invocation.words.iter().take(2));
        bail!("`{}` failed ({complaint})", start.typed())
    }

    /// Runs a command with its output shown. There is no status if it was ended for a hung test.
    pub(crate) fn show(
        &self,
        invocation: &Invocation,
        reader: &mut dyn OutputReader,
    ) -> Result<Option<i32>> {
        let status = relay::run(self, &self.cleanup, Self::command(invocation), reader, true)?;
        Ok(*self.shown_status.get_or_init(|| status))
    }

    /// As [`Self::show`], with nothing shown.
    pub(crate) fn read(
        &self,
        invocation: &Invocation,
        reader: &mut dyn OutputReader,
    ) -> Result<Option<i32>> {
        Ok(relay::run(self, &self.cleanup, Self::command(invocation), reader, false)?)
    }

    /// Does `work` between the commands that set up a suite's fixtures and those that clear them up.
    pub fn within_fixtures<T>(
        &self,
        [setup, teardown]: &[Vec<Invocation>; 2],
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if setup.is_empty() && teardown.is_empty() {
            return work();
        }
        // One reaper has them all, so a server that the setup starts lives until the teardown.
        let [ready, done] = ["ready", "done"].map(|name| self.scratch_path(name));
        let pause = Invocation::new(
            ["sh", "-c", r#": >"$1"; until [ -e "$2" ]; do sleep 0.05; done"#, "sh"],
            Path::new("/"),
        );
        let all =
            Invocation::sequence(&[&setup[..], &[pause.and([&ready, &done])], teardown].concat());
        std::thread::scope(|scope| {
            let fixtures = scope.spawn(|| self.run(&all, None));
            while !ready.exists() && !fixtures.is_finished() {
                std::thread::sleep(Duration::from_millis(5));
            }
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
            std::fs::write(&done, "")?;
            result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    }

    /// Runs a command of `program` natively, and gives its verdict.
    pub fn judge(
        &self,
        program: &TestProgram,
        command: &Invocation,
        timeout: Duration,
    ) -> Result<TestVerdict> {
        let finished = self.run(command, Some(timeout))?;
        let output = finished.streams.concat();
        Ok(match finished.status.map(u8::try_from) {
            None => TestVerdict::Hung,
            Some(Ok(status @ ..128)) if program.pass_rule.passes(status, output.as_bytes())? => {
                TestVerdict::Passed
            }
            Some(_) => TestVerdict::Failed,
        })
    }
}
