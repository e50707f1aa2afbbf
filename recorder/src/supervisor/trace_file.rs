//! The file that runs are recorded into.
//!
//! A new trace is written in place, so that whatever was recorded can be opened even if `ttd` is
//! killed. One that replaces an old file is written beside it, and renamed once it is whole. The
//! recorded program runs in the same folders, so at the end the file is checked to be still there.

use std::fs::{File, OpenOptions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use ttd_trace_format::{
    EncodedFrame, Ending, RunEnd, Trace, Verdict, Writer, may_replace, partial_path,
};

use super::RecordError;
use super::collector::CHUNK_AGE;
use super::run::Run;
use super::sink::Sink;
use super::store::Store;
use crate::link::EarlierReadings;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct TraceFile {
    pub(super) sink: Arc<Sink>,
    pub(super) store: Store,
    path: PathBuf,
    written_at: PathBuf,
    /// False for a device such as `/dev/null`.
    removable: bool,
    runs: AtomicU32,
}

/// A trace holds the program's environment and input, so it is its owner's alone.
fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().read(true).write(true).create_new(true).mode(0o600).open(path)
}

fn check_replaceable(path: &Path) -> io::Result<()> {
    let other = || io::Error::other("it exists and is not a trace, so ttd will not replace it");
    may_replace(path)?.then_some(()).ok_or_else(other)
}

impl TraceFile {
    /// Starts a trace that will replace any trace at `path`.
    pub fn create(path: &Path) -> Result<Self, RecordError> {
        let failed = |cause| RecordError::Output { path: path.into(), cause };
        check_replaceable(path).map_err(failed)?;
        if path.is_symlink() && path.is_file() {
            return Self::create(&path.canonicalize().map_err(failed)?);
        }
        let opened = match create_private(path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => match path.is_file()
                || !path.exists()
            {
                true => Self::create_beside(path),
                false => {
                    OpenOptions::new().write(true).open(path).map(|file| (file, path.into(), false))
                }
            },
            result => result.map(|file| (file, path.into(), true)),
        };
        Self::start(path, opened)
    }

    /// Starts `STEM-N.ttd` in `folder`, with the lowest N that is free.
    pub fn create_numbered(folder: &Path, stem: &std::ffi::OsStr) -> Result<Self, RecordError> {
        let mut number = 0;
        loop {
            number += 1;
            let mut name = stem.to_owned();
            name.push(format!("-{number}.ttd"));
            let path = folder.join(name);
            match create_private(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                result => return Self::start(&path, result.map(|file| (file, path.clone(), true))),
            }
        }
    }

    /// Starts another trace beside this one, for a run that may not be kept.
    pub fn create_scratch(&self) -> Result<Self, RecordError> {
        let (folder, name) = match (self.written_at.parent(), self.written_at.file_name()) {
            (Some(folder), Some(name)) if self.removable => (folder.to_owned(), name),
            _ => (std::env::temp_dir(), "ttd".as_ref()),
        };
        let (file, path, _) = Self::create_beside(&folder.join(name).with_added_extension("try"))
            .map_err(|cause| RecordError::Output { path: folder, cause })?;
        let scratch = Self::start(&path, Ok((file, path.clone(), true)))?;
        scratch.set_budget(self.sink.budget.load(Relaxed));
        Ok(scratch)
    }

    fn create_beside(path: &Path) -> io::Result<(File, PathBuf, bool)> {
        let mut number = 0;
        loop {
            let partial = partial_path(path, number);
            match create_private(&partial) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => number += 1,
                result => return result.map(|file| (file, partial, true)),
            }
        }
    }

    fn start(path: &Path, opened: io::Result<(File, PathBuf, bool)>) -> Result<Self, RecordError> {
        // Before any thread starts, and so that a full disk is an error and not a signal.
        super::signals::block();
        let failed = |cause| RecordError::Output { path: path.into(), cause };
        let (file, written_at, removable) = opened.map_err(failed)?;
        super::launch::widen_descriptor_table(&file);
        let writer = Writer::new(file)
            .inspect_err(|_| _ = removable.then(|| std::fs::remove_file(&written_at)));
        let sink = Arc::new(Sink::new(writer.map_err(failed)?));
        let store = Store::start(sink.clone())?;
        Ok(Self { sink, store, path: path.into(), written_at, removable, runs: AtomicU32::new(0) })
    }

    /// Once the file is this large, it keeps only the digests of any more branches.
    pub fn set_budget(&self, bytes: u64) {
        self.sink.budget.store(bytes, Relaxed);
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where the trace can be read before it is finished.
    pub fn written_at(&self) -> &Path {
        &self.written_at
    }

    pub fn is_empty(&self) -> bool {
        self.run_count() == 0
    }

    pub fn run_count(&self) -> usize {
        self.runs.load(Relaxed) as usize
    }

    /// Adds to `earlier_readings` what the latest run was given. A device keeps nothing to learn from.
    pub fn add_readings_to(
        &self,
        earlier_readings: &mut EarlierReadings,
    ) -> Result<(), RecordError> {
        if !self.removable {
            return Ok(());
        }
        let learnt = Trace::open(&self.written_at).and_then(|trace| {
            trace.runs().last().map_or(Ok(()), |run| earlier_readings.learn(&trace, run))
        });
        learnt.map_err(|error| RecordError::Output {
            path: self.written_at.clone(),
            cause: io::Error::other(error),
        })
    }

    pub(super) fn next_run(&self) -> u32 {
        self.runs.fetch_add(1, Relaxed)
    }

    pub(super) fn wait_for_stored_files(&self) {
        self.store.wait();
    }

    /// Adds the runs of a finished trace that was recorded by this process.
    pub fn absorb(&self, other: &Path) -> Result<(), RecordError> {
        let failed =
            |error| RecordError::Output { path: other.into(), cause: io::Error::other(error) };
        let trace = Trace::open(other).map_err(failed)?;
        for index in 0..trace.runs().len() {
            let is_new = |hash| self.store.claim(hash);
            trace
                .copy_run(index, self.next_run(), is_new, |frame| self.sink.append(frame))
                .map_err(failed)?;
        }
        Ok(())
    }

    /// Writes what a run's window now holds to a new trace beside this one.
    pub(super) fn save_window(&self, run: &Run) -> Result<PathBuf, RecordError> {
        let mut frames = Vec::new();
        if let Some(window) = &run.window {
            lock(window).is_frozen = true;
            // By then all that came before the request is in a chunk.
            std::thread::sleep(2 * CHUNK_AGE);
            let mut window = lock(window);
            window.write(|frame| frames.push(frame));
            window.is_frozen = false;
        }
        self.wait_for_stored_files();
        let failed = |error| RecordError::Output {
            path: self.written_at.clone(),
            cause: io::Error::other(error),
        };
        let trace = Trace::open(&self.written_at).map_err(failed)?;
        let (folder, stem) = (self.path.parent(), self.path.file_stem());
        let copy = Self::create_numbered(folder.unwrap_or("".as_ref()), stem.unwrap_or_default())?;
        let append = |frame| copy.sink.append(frame);
        trace
            .copy_start_and_files(&trace.runs()[0], run.id, |it| copy.store.claim(it), append)
            .map_err(failed)?;
        frames.into_iter().for_each(append);
        append(EncodedFrame::run_end(&RunEnd {
            run: run.id,
            ending: Ending::Stopped,
            verdict: Verdict::Fail,
            complete: !run.is_damaged(),
            milliseconds: run.started.elapsed().as_millis() as u64,
            warnings: run.warnings(),
        }));
        copy.finish()
    }

    /// On failure, what was written stays where the error says, and an older trace is untouched.
    pub fn finish(mut self) -> Result<PathBuf, RecordError> {
        let writer = self.sink.take_writer();
        match writer.and_then(Writer::finish).and_then(|file| self.put_in_place(file)) {
            Ok(()) => Ok(self.path),
            Err(cause) => Err(RecordError::Output { path: self.written_at, cause }),
        }
    }

    fn put_in_place(&mut self, mut file: File) -> io::Result<()> {
        if !self.removable {
            return Ok(());
        }
        let (length, ours) = (file.stream_position()?, file.metadata()?);
        if length != ours.len() || !Trace::has_header(&file) {
            return Err(io::Error::other("something else wrote to it during the run"));
        }
        let is_ours =
            |there: std::fs::Metadata| (there.dev(), there.ino()) == (ours.dev(), ours.ino());
        // A program that clears its folder, as `make clean` does, leaves the trace open only here.
        if !self.written_at.metadata().is_ok_and(is_ours) {
            std::fs::create_dir_all(self.path.parent().unwrap_or(Path::new("")))?;
            let mut copy;
            (copy, self.written_at, _) = Self::create_beside(&self.path)?;
            file.rewind()?;
            io::copy(&mut file, &mut copy)?;
        }
        if self.written_at == self.path {
            return Ok(());
        }
        if !may_replace(&self.path)? {
            let path = self.path.display();
            return Err(io::Error::other(format!(
                "it is whole, but {path} is now another file, which ttd will not replace"
            )));
        }
        std::fs::rename(&self.written_at, &self.path)
    }

    pub fn discard(self) {
        if self.removable {
            let _ = std::fs::remove_file(&self.written_at);
        }
    }
}
