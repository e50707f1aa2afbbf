//! Where a new trace goes. It has no name until it is whole, and is its owner's alone.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use ttd_trace_format::Trace;

pub struct TraceOutput {
    /// `None` for a trace that is not kept.
    path: Option<PathBuf>,
    /// Where drafts go, so that they count against the same disk.
    folder: PathBuf,
}

fn is_device(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

impl TraceOutput {
    pub fn new(path: Option<&Path>) -> Result<Self> {
        let Some(path) = path else { return Ok(Self { path: None, folder: std::env::temp_dir() }) };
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
        Ok(Self { path: Some(path.into()), folder })
    }

    pub fn unwritable(&self, cause: io::Error) -> anyhow::Error {
        let place = self.path.as_ref().unwrap_or(&self.folder);
        let cause = cause
            .raw_os_error()
            .map_or(cause.to_string(), |code| nix::errno::Errno::from_raw(code).desc().into());
        anyhow!("cannot write {}: {cause}; choose another place with -o", place.display())
    }

    /// Gives `write` an empty file, and opens what it has written.
    pub fn draft<T>(&self, write: impl FnOnce(File) -> Result<T>) -> Result<(Trace, T)> {
        let unwritable = |cause| self.unwritable(cause);
        let file = tempfile::tempfile_in(&self.folder).map_err(unwritable)?;
        let answer = write(file.try_clone().map_err(unwritable)?)?;
        // Workers are handed the trace's descriptor, so it must not be one that can write.
        let readable =
            File::open(format!("/proc/self/fd/{}", file.as_raw_fd())).map_err(unwritable)?;
        Ok((Trace::from_file(readable)?, answer))
    }

    /// An older file is replaced only once the new one is whole.
    pub fn publish(&self, trace: &Trace) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let write = || {
            if is_device(path) {
                return File::options().write(true).open(path)?.write_all(trace.bytes());
            }
            let mut staged = tempfile::Builder::new().prefix(".ttd-").tempfile_in(&self.folder)?;
            staged.as_file_mut().write_all(trace.bytes())?;
            staged.as_file().sync_all()?;
            staged.persist(path).map(drop).map_err(|failure| failure.error)
        };
        write().map_err(|cause| self.unwritable(cause))
    }
}
