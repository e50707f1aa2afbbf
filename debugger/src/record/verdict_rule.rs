//! Gives a run its verdict: by its exit status, by `--verdict`, by `--expect` or by `--check`.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tempfile::NamedTempFile;
use ttd_analysis::LONGEST_EXPECTED_OUTPUT;
use ttd_recorder::{Options, Outcome, TraceFile};
use ttd_replayer::recording::Library;
use ttd_trace_format::{Ending, Stream, Verdict};

pub enum VerdictRule {
    ExitStatus,
    Given(Verdict),
    /// A shell command that reads the run's standard output, and exits with 0 to pass it.
    Check(OsString),
    /// The standard output that passes a run, unless it then crashes.
    Expect(Vec<u8>),
    /// What a test runner asks of a test that exits.
    Runner(ttd_suites::PassRule),
}

impl VerdictRule {
    pub fn expecting(path: &Path) -> Result<Self> {
        read_expected_output(path).map(Self::Expect)
    }

    /// Records one run, whose `number` counts from 1. `input` is the file that a list gave it as its
    /// standard input. If the check cannot be made, the run is kept as its exit status judges it.
    pub fn record(
        &self,
        options: &Options,
        number: usize,
        input: Option<&Path>,
        file: &TraceFile,
        notify: super::Notify,
    ) -> Result<Outcome> {
        let ended = ttd_recorder::record(options, file, notify)?;
        let (outcome, trace) = (&ended.outcome, file.written_at());
        let was_cut_off = outcome.interrupted
            || ttd_recorder::is_terminated()
            || matches!(outcome.ending, Ending::TimedOut | Ending::Deadlocked);
        let verdict = match self {
            Self::Given(verdict) => Ok(*verdict),
            Self::Check(command) if !was_cut_off => {
                let mut shell = Command::new("/bin/sh");
                shell.arg("-c").arg(command).args(&options.command);
                shell.env("TTD_STATUS", outcome.exit.status().to_string());
                shell.env("TTD_RUN", number.to_string());
                shell.env("TTD_STDIN", input.unwrap_or("".as_ref()));
                check(shell, command, trace).context("--check failed")
            }
            Self::Expect(expected) => {
                ended.keep_expected_output(expected);
                match outcome.ending {
                    Ending::Exited(_) => {
                        compare(expected, trace).context("cannot compare the output")
                    }
                    _ => Ok(outcome.verdict),
                }
            }
            Self::Runner(rule) if let Ending::Exited(status) = outcome.ending => {
                judge_as_runner(rule, status, trace).context("cannot judge the output")
            }
            _ => Ok(outcome.verdict),
        };
        let fallback = outcome.verdict;
        let outcome = ended.close(*verdict.as_ref().unwrap_or(&fallback));
        verdict.map(|_| outcome)
    }
}

/// The bytes are taken as they are, since a program may print any.
pub fn read_expected_output(path: &Path) -> Result<Vec<u8>> {
    let (name, mut contents) = (path.display(), Vec::new());
    File::open(path)
        .and_then(|file| file.take(LONGEST_EXPECTED_OUTPUT + 1).read_to_end(&mut contents))
        .with_context(|| format!("cannot read the expected output {name}"))?;
    let (length, most) = (contents.len() as u64, LONGEST_EXPECTED_OUTPUT >> 20);
    ensure!(
        length <= LONGEST_EXPECTED_OUTPUT,
        "{name} is over {most} MiB, the limit of an expected output"
    );
    Ok(contents)
}

fn compare(expected: &[u8], trace: &Path) -> Result<Verdict> {
    let mut rest = Some(expected);
    replay_last_run(trace, &mut |stream, bytes| {
        if stream == Stream::Output {
            rest = rest.and_then(|rest| rest.strip_prefix(bytes));
        }
        Ok(())
    })?;
    Ok(if rest.is_some_and(<[u8]>::is_empty) { Verdict::Pass } else { Verdict::Fail })
}

fn judge_as_runner(rule: &ttd_suites::PassRule, status: u8, trace: &Path) -> Result<Verdict> {
    let mut output = Vec::new();
    if rule.reads_output() {
        replay_last_run(trace, &mut |_, bytes| output.write_all(bytes))?;
    }
    Ok(if rule.passes(status, &output)? { Verdict::Pass } else { Verdict::Fail })
}

fn check(mut shell: Command, command: &OsStr, trace: &Path) -> Result<Verdict> {
    let files = [NamedTempFile::new()?, NamedTempFile::new()?];
    let mut writers = files.each_ref().map(BufWriter::new);
    replay_last_run(trace, &mut |stream, bytes| {
        writers[usize::from(stream == Stream::Error)].write_all(bytes)
    })?;
    writers.into_iter().try_for_each(|mut writer| writer.flush())?;
    let [output, errors] = &files;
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

/// Output comes from a replay, so that the program itself still writes to the user's terminal.
fn replay_last_run(
    trace: &Path,
    write: &mut dyn FnMut(Stream, &[u8]) -> io::Result<()>,
) -> Result<()> {
    let opened = Library::default().open(trace)?;
    let run = opened.runs().last().context("the trace holds no run")?;
    Ok(ttd_replayer::replay(run, None, write)?)
}
