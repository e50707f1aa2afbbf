//! Recording a program for a server or the window, whose own standard streams are not for it.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use ttd_children::reaper::{self, Finished};
use ttd_children::{ChildRecording, Cleanup};

use crate::Progress;

/// A program, and what it is started with.
#[derive(Default)]
pub struct Launch {
    pub command: Vec<OsString>,
    /// By default it is this process's.
    pub folder: Option<PathBuf>,
    /// A variable with no value is removed.
    pub environment: Vec<(String, Option<String>)>,
    /// A file for standard input, which is otherwise empty.
    pub input: Option<PathBuf>,
    /// More of the flags of `ttd record`.
    pub flags: Vec<OsString>,
    /// By default it is this process's executable.
    pub ttd: Option<PathBuf>,
}

impl Launch {
    /// Of a line in a shell's words, which may end in `< FILE`.
    pub fn of_line(line: &str) -> Result<Self> {
        let listed =
            super::list::parse(line.as_bytes()).map_err(|(_, why)| anyhow::anyhow!(why))?.pop();
        let run = listed.filter(|it| !it.arguments.is_empty()).context("give a command")?;
        ensure!(run.expected.is_none(), "`=>` means nothing here; quote it if it is text");
        Ok(Self { command: run.arguments, input: run.input, ..Self::default() })
    }

    fn ttd(&self) -> PathBuf {
        self.ttd.clone().unwrap_or_else(ttd_suites::own_executable)
    }

    /// Runs it as it is, with no recording.
    pub fn run(&self, cleanup: &Cleanup, progress: &Progress) -> Result<Finished> {
        self.run_after(Vec::new(), cleanup, progress)
    }

    /// Runs it as `ttd test` does. Also gives the trace, if a test was recorded failing.
    pub fn test(
        &self,
        cleanup: &Cleanup,
        progress: &Progress,
    ) -> Result<(Finished, Option<PathBuf>)> {
        let trace = self.folder.clone().unwrap_or_default().join(crate::suite::TRACE_NAME);
        let (before, words) =
            (version_of(&trace), vec![self.ttd().into(), "test".into(), "--".into()]);
        progress.announce("running the suite");
        let finished = self.run_after(words, cleanup, progress)?;
        Ok((finished, version_of(&trace).filter(|now| Some(*now) != before).map(|_| trace)))
    }

    /// Cancelling `progress` ends the program. Also says whether `trace` was written, which the flags may
    /// make depend on the run.
    pub fn record(
        &self,
        trace: &Path,
        timeout: Duration,
        cleanup: &Cleanup,
        progress: &Progress,
    ) -> Result<(Finished, bool)> {
        let (ttd, trace) = (self.ttd(), std::path::absolute(trace)?);
        let folder = trace.parent().unwrap_or(&trace);
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let recording = ChildRecording {
            ttd: &ttd,
            trace: &trace,
            timeout,
            like: None,
            confine_to: None,
            verdict_flags: &[],
        };
        let (before, mut words) = (version_of(&trace), recording.words());
        words.splice(2..2, self.flags.iter().cloned());
        progress.announce("recording the program");
        let finished = self.run_after(words, cleanup, progress)?;
        let is_written = version_of(&trace).is_some_and(|now| Some(now) != before);
        match recording.take_refusal() {
            Some(message) if !is_written => bail!(message),
            _ => Ok((finished, is_written)),
        }
    }

    /// `words` come before its own.
    fn run_after(
        &self,
        words: Vec<OsString>,
        cleanup: &Cleanup,
        progress: &Progress,
    ) -> Result<Finished> {
        let mut command = self.ttd.as_deref().map_or_else(reaper::command, reaper::command_of);
        command.args(words).args(&self.command);
        if let Some(folder) = &self.folder {
            ensure!(folder.is_dir(), "{} is not a folder", folder.display());
            command.current_dir(folder).env("PWD", std::path::absolute(folder)?);
        }
        for (name, value) in &self.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(input) = &self.input {
            let input = self.folder.clone().unwrap_or_default().join(input);
            let input =
                input.canonicalize().with_context(|| format!("cannot read {}", input.display()))?;
            reaper::set_input(&mut command, &input);
        }
        let finished = cleanup.ending_children_if(
            || progress.is_cancelled(),
            || reaper::run_within(cleanup, command, None),
        )?;
        ensure!(!progress.is_cancelled(), "cancelled");
        Ok(finished)
    }
}

fn version_of(file: &Path) -> Option<(u64, i64, i64)> {
    file.metadata().ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()))
}

/// The file that `ttd record` would write for that `-o`.
pub fn new_trace_path(output: Option<&Path>, program: &Path) -> Result<PathBuf> {
    let options = ttd_recorder::Options { command: vec![program.into()], ..Default::default() };
    match output {
        Some(file) if !super::is_folder(file) => Ok(file.into()),
        _ => {
            let file = super::create_trace(output, &options)?;
            let path = file.path().to_owned();
            file.discard();
            Ok(path)
        }
    }
}
