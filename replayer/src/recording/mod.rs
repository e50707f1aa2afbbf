//! What every command that reads a trace shares: finding the run and the process that the user
//! means, and reading the binaries and sources stored with it. Nothing here runs anything, and
//! nothing reads a binary from its original path.

mod binary;
mod debuginfod;
mod ending;
mod finder;
mod function_bounds;
mod layout;
mod library;
mod memory_budget;
mod process_choice;
mod processes;
mod regenerate;
mod source;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use ttd_text::{printable_bytes, shell_words};
use ttd_trace_format::{Effect, Event, FileId, Image, ImageId, MappedFile, Run, Trace};

pub use binary::{Binary, is_system_path};
pub use ending::{describe_ending, signal_name};
pub use finder::{FoundPlace, PlaceFinder, closeness};
pub use layout::{LoadedBinary, MappedBinaries};
pub use library::{Library, NamedRuns, ReadOptions};
pub use processes::{Process, Provenance};
pub use source::SourceText;

/// Each message is whole: it names the trace, and says what to do where something can be done.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{name}: {cause}")]
    Trace { name: String, cause: ttd_trace_format::Error },
    /// The user named a trace, run, process or image that is not there.
    #[error("{0}")]
    NotFound(String),
    /// The trace keeps only digests of its branches, and the replay that makes them failed.
    #[error(transparent)]
    Regeneration(Box<crate::ReplayError>),
}

/// One run of one trace. Clones are cheap, and share everything that has been read.
#[derive(Clone)]
pub struct Recording {
    library: Library,
    trace: Arc<Trace>,
    path: Arc<PathBuf>,
    index: usize,
    regenerated: Arc<regenerate::Regenerated>,
}

impl Recording {
    pub fn trace(&self) -> &Arc<Trace> {
        &self.trace
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn run(&self) -> &Run {
        &self.trace.runs()[self.index]
    }

    /// The run's place in [`Trace::runs`]. Users count from 1.
    pub fn run_index(&self) -> usize {
        self.index
    }

    pub fn options(&self) -> &ReadOptions {
        self.library.options()
    }

    pub(crate) fn library(&self) -> &Library {
        &self.library
    }

    /// The first run of another trace, which shares the binaries that have been read for this one.
    pub fn open_beside(&self, file: std::fs::File, name: &str) -> Result<Self, Error> {
        let trace =
            Trace::from_file(file).map_err(|cause| Error::Trace { name: name.into(), cause })?;
        Ok(self.library.runs_of(trace, name.as_ref()).remove(0))
    }

    /// The word that names this run on a command line: `run.ttd`, `runs.ttd:3` or `tests.ttd:NAME`.
    /// It is not yet safe to print.
    pub fn name(&self) -> String {
        let (path, runs) = (self.path.display(), self.trace.runs());
        let name = self.run().name.as_deref();
        match name.filter(|name| library::find_run(runs.iter(), name) == Some(self.index)) {
            Some(name) => format!("{path}:{name}"),
            None if runs.len() == 1 => path.to_string(),
            None => format!("{path}:{}", self.index + 1),
        }
    }

    /// What the trace's sender wrote, a note at a time. They may have several lines, and are not
    /// yet safe to print.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.trace.notes().iter().map(|note| note.text.as_str())
    }

    /// What its standard output should have been, if it was recorded with that.
    pub fn expected_output(&self) -> Result<Option<Vec<u8>>, Error> {
        let stored = self.run().expected_output.map(|hash| self.trace.blob(hash)).transpose();
        Ok(stored.map_err(|cause| self.error(cause))?.map(Into::into))
    }

    /// The recorded command, quoted and safe to print.
    pub fn command_line(&self) -> String {
        shell_words(&self.run().start.command)
    }

    /// The first word of [`Self::command_line`].
    pub fn typed_program(&self) -> String {
        shell_words(self.run().start.command.get(..1).unwrap_or_default())
    }

    /// The rest of [`Self::command_line`].
    pub fn typed_arguments(&self) -> String {
        shell_words(self.run().start.command.get(1..).unwrap_or_default())
    }

    /// What the user should know before trusting anything read from this run.
    pub fn warnings(&self) -> Vec<String> {
        let (name, run) = (self.name(), self.run());
        let mut warnings = Vec::new();
        if let Some(damage) = self.trace.damage() {
            let path = self.path.display();
            warnings.push(format!("{path} is incomplete ({damage}); using what comes before"));
        } else if !run.is_complete() {
            warnings.push(format!("{name} is incomplete: the record stops before the run's end"));
        }
        if run.starts_late() {
            warnings.push(format!(
                "{name} starts in the middle of its run, so hits and offsets are counted from there"
            ));
        }
        if let Some(partial) = ttd_trace_format::newer_partial(&self.path) {
            let (partial, path) = (partial.display(), self.path.display());
            warnings.push(format!(
                "{partial} is a newer recording than {path}, and was not finished; give that name \
                 to open it"
            ));
        }
        let recorded = run.end.iter().flat_map(|end| &end.warnings);
        warnings.extend(recorded.map(|warning| format!("while {name} was recorded: {warning}")));
        warnings
    }

    /// Checks every part of the trace against its hash, whether or not this run needs it.
    pub fn check(&self) -> Result<(), Error> {
        let name = self.path.display().to_string();
        self.trace.check().map_err(|cause| Error::Trace { name, cause })
    }

    /// Names this run in an error from its trace.
    pub fn error(&self, cause: ttd_trace_format::Error) -> Error {
        Error::Trace { name: self.name(), cause }
    }

    pub fn damaged(&self, what: impl Into<String>) -> Error {
        self.error(ttd_trace_format::Error::Damaged(what.into()))
    }

    pub fn image(&self, id: ImageId) -> Result<&Image, Error> {
        let missing = || Error::NotFound(format!("{} has no image {id}", self.name()));
        self.run().images.get(&id).ok_or_else(missing)
    }

    /// The stored contents of a mapped file.
    pub fn binary(&self, id: FileId) -> Result<Arc<Binary>, Error> {
        let missing = || ttd_trace_format::Error::Missing(format!("mapped file {id}"));
        let file = self.run().files.get(&id).ok_or_else(|| self.error(missing()))?;
        self.library.binary(&self.trace, file).map_err(|cause| self.error(cause))
    }

    /// The files that an image and those it was forked from ever mapped.
    pub fn files_of(&self, image: ImageId) -> impl Iterator<Item = &MappedFile> {
        let lineage = self.run().lineage(image).into_iter();
        lineage.flat_map(|image| self.run().files_mapped_by(image.id()))
    }

    /// The executable that an image runs.
    pub fn program_file(&self, image: ImageId) -> Option<&MappedFile> {
        let program = &self.run().images.get(&image)?.start.program;
        let named = self.files_of(image).find(|file| file.path == *program);
        named.or_else(|| self.files_of(image).next())
    }

    /// The last part of the path of an image's executable, safe to print.
    pub fn program_name(&self, image: ImageId) -> String {
        let path = self.run().images.get(&image).map_or(&[][..], |image| &image.start.program);
        printable_bytes(last_component(path))
    }

    /// Shows `visit` each event of an image in order, until it returns `false`.
    pub fn scan_events(
        &self,
        image: &Image,
        mut visit: impl FnMut(&Event, &[Effect<'_>]) -> bool,
    ) -> Result<(), Error> {
        for chunk in image.chunks.iter().filter(|chunk| chunk.summary.events > 0) {
            let events = self.trace.events(chunk).map_err(|cause| self.error(cause))?;
            let mut reader = events.reader();
            while let Some(event) = reader.next_event().map_err(|cause| self.error(cause))? {
                if !visit(&event, reader.effects()) {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

fn last_component(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
