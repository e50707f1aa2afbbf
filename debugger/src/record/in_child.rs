//! Recording a program for a server, whose own standard streams belong to its client.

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
}

impl Launch {
    /// Cancelling `progress` ends the program. Also says whether `trace` was written, which the flags may
    /// make depend on the run.
    pub fn record(
        &self,
        trace: &Path,
        timeout: Duration,
        cleanup: &Cleanup,
        progress: &Progress,
    ) -> Result<(Finished, bool)> {
        let (ttd, trace) = (ttd_suites::own_executable(), std::path::absolute(trace)?);
        let folder = trace.parent().unwrap_or(&trace);
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        let recording =
            ChildRecording { ttd: &ttd, trace: &trace, timeout, like: None, confine_to: None };
        let version = || trace.metadata().ok().map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        let before = version();
        let (mut words, mut command) = (recording.words(), reaper::command());
        words.splice(2..2, self.flags.iter().cloned());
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
        progress.announce("recording the program");
        let finished = cleanup.ending_children_if(
            || progress.is_cancelled(),
            || reaper::run_within(cleanup, command, None),
        )?;
        ensure!(!progress.is_cancelled(), "cancelled");
        let is_written = version().is_some_and(|now| Some(now) != before);
        match recording.take_refusal() {
            Some(message) if !is_written => bail!(message),
            _ => Ok((finished, is_written)),
        }
    }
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
