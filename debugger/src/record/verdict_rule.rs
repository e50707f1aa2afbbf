//! Gives a run its verdict: by its exit status, by `--verdict`, or by `--check`.

use std::ffi::{OsStr, OsString};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tempfile::NamedTempFile;
use ttd_recorder::{Options, Outcome, TraceFile};
use ttd_replayer::recording::Library;
use ttd_trace_format::{Ending, Stream, Verdict};

pub enum VerdictRule {
    ExitStatus,
    Given(Verdict),
    /// A shell command that reads the run's standard output, and exits with 0 to pass it.
    Check(OsString),
}

impl VerdictRule {
    /// Records one run. If the check cannot be made, the run is kept as its exit status judges it.
    pub fn record(
        &self,
        options: &Options,
        file: &TraceFile,
        notify: super::Notify,
    ) -> Result<Outcome> {
        let ended = ttd_recorder::record(options, file, notify)?;
        let verdict = self.verdict(&ended.outcome, options, file);
        let fallback = ended.outcome.verdict;
        let outcome = ended.close(*verdict.as_ref().unwrap_or(&fallback));
        verdict.map(|_| outcome)
    }

    fn verdict(&self, outcome: &Outcome, options: &Options, file: &TraceFile) -> Result<Verdict> {
        let was_cut_off = outcome.interrupted
            || ttd_recorder::is_terminated()
            || matches!(outcome.ending, Ending::TimedOut | Ending::Deadlocked);
        match self {
            Self::Given(verdict) => Ok(*verdict),
            Self::Check(command) if !was_cut_off => {
                check(command, outcome, options, file.written_at()).context("--check failed")
            }
            _ => Ok(outcome.verdict),
        }
    }
}

fn check(command: &OsStr, outcome: &Outcome, options: &Options, trace: &Path) -> Result<Verdict> {
    let [output, errors] = outputs_of_last_run(trace)?;
    let mut shell = Command::new("/bin/sh");
    shell.arg("-c").arg(command).args(&options.command);
    shell.env("TTD_STATUS", outcome.exit.status().to_string());
    shell.env("TTD_STDOUT", output.path()).env("TTD_STDERR", errors.path());
    shell.stdin(output.reopen()?).stdout(io::stderr());
    let status = wait_unless_terminated(ttd_recorder::with_inherited_signals(&mut shell).spawn()?)?;
    match status.code() {
        Some(0) => Ok(Verdict::Pass),
        Some(126 | 127) => bail!("the shell cannot run `{}`", command.display()),
        Some(_) => Ok(Verdict::Fail),
        None => bail!("`{}` ended with {status}", command.display()),
    }
}

fn wait_unless_terminated(mut child: Child) -> io::Result<ExitStatus> {
    let mut pause = Duration::from_micros(200);
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        if ttd_recorder::is_terminated() {
            child.kill()?;
        }
        std::thread::sleep(pause);
        pause = (pause * 5 / 4).min(Duration::from_millis(50));
    }
}

/// They come from a replay, so that the program itself still writes to the user's terminal.
fn outputs_of_last_run(trace: &Path) -> Result<[NamedTempFile; 2]> {
    let opened = Library::default().open(trace)?;
    let run = opened.runs().last().context("the trace holds no run")?;
    let files = [NamedTempFile::new()?, NamedTempFile::new()?];
    let mut writers = files.each_ref().map(BufWriter::new);
    ttd_replayer::replay(run, None, &mut |stream, bytes| {
        writers[usize::from(stream == Stream::Error)].write_all(bytes)
    })?;
    writers.into_iter().try_for_each(|mut writer| writer.flush())?;
    Ok(files)
}
