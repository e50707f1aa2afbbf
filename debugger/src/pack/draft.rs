//! A trace that has no name yet. It is its owner's alone, and is gone if `pack` stops for any reason.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ttd_replayer::recording::{Library, Recording};
use ttd_trace_format::Trace;

use super::assemble::{Recipe, assemble};

pub struct Destination {
    path: PathBuf,
    /// Where drafts go, so that they count against the same disk.
    folder: PathBuf,
    library: Library,
}

pub struct Draft {
    pub runs: Vec<Recording>,
    /// The stored programs and sources that held a credential.
    pub scrubbed: BTreeSet<String>,
}

impl Destination {
    pub fn new(path: &Path, library: Library) -> Result<Self> {
        let name = path.display();
        ensure!(!path.is_dir(), "{name} is a folder; give -o a file's name, such as bug.ttd");
        ensure!(
            ttd_trace_format::may_replace(path).with_context(|| format!("cannot read {name}"))?,
            "{name} is not a trace, so it is not replaced; delete it, or choose another place with -o"
        );
        let folder = match path.parent() {
            _ if is_device(path) => std::env::temp_dir(),
            Some(parent) if parent != "" => parent.to_owned(),
            _ => ".".into(),
        };
        Ok(Self { path: path.into(), folder, library })
    }

    fn unwritable(&self, cause: io::Error) -> anyhow::Error {
        let cause = cause
            .raw_os_error()
            .map_or(cause.to_string(), |code| nix::errno::Errno::from_raw(code).desc().into());
        anyhow!("cannot write {}: {cause}; choose another place with -o", self.path.display())
    }

    pub fn draft(&self, recipe: Recipe<'_>) -> Result<Draft> {
        let write = || {
            let file = tempfile::tempfile_in(&self.folder)?;
            let scrubbed = assemble(recipe, file.try_clone()?)?;
            // Workers are handed the trace's descriptor, so it must not be one that can write.
            let readable = File::open(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
            let runs = self.library.runs_of(Trace::from_file(readable)?, &self.path);
            anyhow::Ok(Draft { runs, scrubbed })
        };
        write()
            .map_err(|error| error.downcast().map_or_else(|other| other, |io| self.unwritable(io)))
    }

    /// An older file is replaced only once the new one is whole.
    pub fn publish(&self, trace: &Trace) -> Result<()> {
        let write = || {
            if is_device(&self.path) {
                let mut device = File::options().write(true).open(&self.path)?;
                return device.write_all(trace.bytes());
            }
            let mut staged = tempfile::Builder::new().prefix(".ttd-").tempfile_in(&self.folder)?;
            staged.as_file_mut().write_all(trace.bytes())?;
            staged.as_file().sync_all()?;
            staged.persist(&self.path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|cause| self.unwritable(cause))
    }
}

fn is_device(path: &Path) -> bool {
    path.exists() && !path.is_file()
}
