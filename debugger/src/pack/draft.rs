//! A pack that has no name yet. It is gone if `pack` stops for any reason.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use ttd_replayer::recording::{Library, Recording};
use ttd_trace_format::Trace;

use super::assemble::{Recipe, assemble};
use crate::trace_output::TraceOutput;

pub struct Destination {
    path: PathBuf,
    output: TraceOutput,
    library: Library,
}

pub struct Draft {
    pub runs: Vec<Recording>,
    /// The stored programs and sources that held a credential.
    pub scrubbed: BTreeSet<String>,
}

impl Destination {
    pub fn new(path: &Path, library: Library) -> Result<Self> {
        Ok(Self { path: path.into(), output: TraceOutput::new(Some(path))?, library })
    }

    pub fn draft(&self, recipe: Recipe<'_>) -> Result<Draft> {
        let written = self.output.draft(|file| assemble(recipe, file));
        let (trace, scrubbed) = written.map_err(|error| {
            error.downcast().map_or_else(|other| other, |io| self.output.unwritable(io))
        })?;
        Ok(Draft { runs: self.library.runs_of(trace, &self.path), scrubbed })
    }

    pub fn publish(&self, trace: &Trace) -> Result<()> {
        self.output.publish(trace)
    }
}
