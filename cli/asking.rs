//! What a command needs in order to find its answer, whether a user or an agent has asked.

use std::path::Path;

use ttd_debugger::{Library, OpenSessions, Progress};
use ttd_replayer::recording::Recording;

use crate::trace_arguments::CodeOptions;
use crate::{progress, terminal};

pub struct Asking<'a> {
    pub progress: &'a Progress,
    pub warn: &'a (dyn Fn(&str) + Sync),
    pub sessions: &'a mut OpenSessions,
}

impl Asking<'_> {
    pub fn library(&mut self, code: &CodeOptions) -> anyhow::Result<Library> {
        self.sessions.library(format!("{code:?}"), || code.library())
    }

    /// For a command that needs one run. Passes on the run's warnings.
    pub fn open_one(&mut self, code: &CodeOptions, trace: &Path) -> anyhow::Result<Recording> {
        let recording = self.library(code)?.open(trace)?.first_failing().clone();
        recording.warnings().iter().for_each(|warning| (self.warn)(warning));
        Ok(recording)
    }
}

/// With warnings on standard error, and progress if that is a terminal.
pub fn at_terminal<T>(work: impl FnOnce(&mut Asking<'_>) -> T) -> T {
    progress::show_during(|progress| with_progress(progress, work))
}

pub fn with_progress<T>(progress: &Progress, work: impl FnOnce(&mut Asking<'_>) -> T) -> T {
    work(&mut Asking {
        progress,
        warn: &|text| terminal::warn(text),
        sessions: &mut OpenSessions::default(),
    })
}
