//! Opens the runs that a word on the command line names, and keeps one copy of each binary for
//! all of them: a hundred runs of one program parse its debug info once.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use ttd_symbols::OwnCode;
use ttd_trace_format::{BlobHash, MappedFile, Run, Trace, Verdict};

use super::{Binary, Error, Recording};
use crate::SandboxOptions;
use crate::cache::UnpackedFile;

#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    pub own_code: OwnCode,
    /// Folders to search for debug files, by build id.
    pub symbol_folders: Vec<PathBuf>,
    /// For sources that a trace lacks: a path's old beginning, and the folder that replaces it.
    pub source_folders: Vec<(String, PathBuf)>,
    /// The `ttd` that replays these runs, for a client that is not itself one.
    pub worker: Option<PathBuf>,
    pub sandbox: SandboxOptions,
    /// The bytes that the cache on disk may take. With 0 it is not used.
    pub cache_limit: Option<u64>,
}

/// Clones share one cache.
#[derive(Clone, Default)]
pub struct Library(Arc<LibraryState>);

#[derive(Default)]
struct LibraryState {
    options: ReadOptions,
    binaries: Mutex<FxHashMap<BlobHash, Arc<Binary>>>,
    largest_worker: AtomicU64,
    cached_files: Mutex<FxHashMap<BlobHash, Arc<UnpackedFile>>>,
}

/// The runs that one word names. There is at least one.
pub struct NamedRuns {
    runs: Vec<Recording>,
    is_collection: bool,
}

impl NamedRuns {
    pub fn runs(&self) -> &[Recording] {
        &self.runs
    }

    /// Whether the word named a folder or a trace of several runs, and not just one run.
    pub fn is_collection(&self) -> bool {
        self.is_collection
    }

    /// For a command that needs one run: the first that failed, or else the first.
    pub fn first_failing(&self) -> &Recording {
        let failing = self.runs.iter().find(|run| run.run().verdict() == Verdict::Fail);
        failing.unwrap_or(&self.runs[0])
    }
}

impl Library {
    pub fn new(options: ReadOptions) -> Self {
        Self(Arc::new(LibraryState { options, ..LibraryState::default() }))
    }

    pub fn options(&self) -> &ReadOptions {
        &self.0.options
    }

    /// Opens `run.ttd`, `runs.ttd:3`, `tests.ttd:NAME` or a folder of traces.
    pub fn open(&self, word: &Path) -> Result<NamedRuns, Error> {
        if word.is_dir() {
            return Ok(NamedRuns { runs: self.open_folder(word)?, is_collection: true });
        }
        let Some((path, wanted)) = split_run_choice(word).filter(|_| !word.exists()) else {
            let runs = self.open_file(word)?;
            return Ok(NamedRuns { is_collection: runs.len() > 1, runs });
        };
        let runs = if path.is_dir() { self.open_folder(path)? } else { self.open_file(path)? };
        if let Some(index) = find_run(runs.iter().map(Recording::run), wanted) {
            return Ok(NamedRuns { runs: vec![runs[index].clone()], is_collection: false });
        }
        let names = runs.iter().filter_map(|it| it.run().name.as_deref());
        let held = match runs.len() {
            _ if let Some(name) =
                names.filter(|name| name.contains(wanted)).min_by_key(|name| name.len()) =>
            {
                format!("did you mean {}?", ttd_text::Untrusted::from(name))
            }
            _ if runs.iter().any(|it| it.run().name.is_some()) => "`ttd info` lists them".into(),
            1 => "it holds only run 1".into(),
            count => format!("it holds 1 to {count}"),
        };
        Err(Error::NotFound(format!("{} has no run {wanted}; {held}", path.display())))
    }

    fn open_file(&self, path: &Path) -> Result<Vec<Recording>, Error> {
        let name = path.display().to_string();
        let trace = Trace::open(path).map_err(|cause| match cause {
            ttd_trace_format::Error::Io(error) if error.kind() == io::ErrorKind::NotFound => {
                Error::NotFound(format!(
                    "{name}: no such trace; make one with `ttd record -o FILE -- PROGRAM`"
                ))
            }
            cause => Error::Trace { name, cause },
        })?;
        Ok(self.runs_of(trace, path))
    }

    /// The runs of a trace that is open already, and that messages are to call `path`.
    pub fn runs_of(&self, trace: Trace, path: &Path) -> Vec<Recording> {
        log_contents(&trace, path);
        let (trace, path) = (Arc::new(trace), Arc::new(path.to_owned()));
        let run = |index| {
            let (library, trace, path) = (self.clone(), trace.clone(), path.clone());
            Recording { library, trace, path, index, regenerated: Arc::default() }
        };
        (0..trace.runs().len()).map(run).collect()
    }

    fn open_folder(&self, folder: &Path) -> Result<Vec<Recording>, Error> {
        let name = folder.display().to_string();
        let entries = folder.read_dir().and_then(|entries| {
            entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<PathBuf>>>()
        });
        let mut paths =
            entries.map_err(|error| Error::Trace { name: name.clone(), cause: error.into() })?;
        paths.retain(|path| path.extension().is_some_and(|end| end == "ttd") && !path.is_dir());
        if paths.is_empty() {
            return Err(Error::NotFound(format!("{name} is a folder with no .ttd files in it")));
        }
        paths.sort_by_cached_key(|path| natural_order(path.as_os_str().as_bytes()));
        let traces: Result<Vec<_>, _> = paths.iter().map(|path| self.open_file(path)).collect();
        Ok(traces?.concat())
    }

    /// The most bytes that any worker has been seen to hold.
    pub(crate) fn largest_worker(&self) -> &AtomicU64 {
        &self.0.largest_worker
    }

    /// A stored file, if it is one that the cache holds.
    pub(crate) fn cached_file(&self, trace: &Trace, hash: BlobHash) -> Option<Arc<UnpackedFile>> {
        let mut files = self.0.cached_files.lock().unwrap_or_else(PoisonError::into_inner);
        let file = files.get(&hash).cloned();
        let file = file
            .or_else(|| UnpackedFile::of(trace, hash, self.0.options.cache_limit).map(Arc::new))?;
        Some(files.entry(hash).or_insert(file).clone())
    }

    pub(super) fn binary(
        &self,
        trace: &Arc<Trace>,
        file: &MappedFile,
    ) -> Result<Arc<Binary>, ttd_trace_format::Error> {
        let mut binaries = self.0.binaries.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(binary) = binaries.get(&file.contents) {
            return Ok(binary.clone());
        }
        let binary = Arc::new(Binary::read(trace, file, self)?);
        binaries.insert(file.contents, binary.clone());
        Ok(binary)
    }
}

fn log_contents(trace: &Trace, path: &Path) {
    log::info!(
        "opened {}: format {}, bytes {}, runs {}, damaged {}",
        path.file_name().unwrap_or_default().display(),
        trace.format(),
        trace.size(),
        trace.runs().len(),
        trace.damage().is_some(),
    );
    for (number, run) in (1..).zip(trace.runs()) {
        log::debug!(
            "run {number}: recorded by ttd {}, cpu {:?}, features [{}], chaos seed {:?}, images {}, \
             packed {}, ending {:?}",
            run.start.ttd_version,
            run.start.cpu,
            run.cpu_use.features.join(" "),
            run.start.chaos_seed,
            run.images.len(),
            run.packing.is_some(),
            run.ending(),
        );
    }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The index of the run that has this number or this name.
pub(super) fn find_run<'a>(
    mut runs: impl ExactSizeIterator<Item = &'a Run>,
    wanted: &str,
) -> Option<usize> {
    match is_number(wanted) {
        true => wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&index| index < runs.len()),
        false => runs.position(|run| run.name.as_deref() == Some(wanted)),
    }
}

/// Both a path and a run's name may have colons, so the path is the longest that exists. Without
/// one, it is what the message should say is missing.
fn split_run_choice(word: &Path) -> Option<(&Path, &str)> {
    let bytes = word.as_os_str().as_bytes();
    let split = |colon: usize| {
        let path = Path::new(OsStr::from_bytes(&bytes[..colon]));
        Some((path, str::from_utf8(&bytes[colon + 1..]).ok()?))
    };
    let splits = || (0..bytes.len()).rev().filter(|&at| bytes[at] == b':').filter_map(split);
    let is_trace = |path: &Path| path.extension().is_some_and(|end| end == "ttd");
    let existing = splits().find(|(path, _)| path.exists());
    existing.or_else(|| splits().find(|(path, choice)| is_trace(path) || is_number(choice)))
}

/// A key that puts `run-2.ttd` before `run-10.ttd`.
fn natural_order(name: &[u8]) -> Vec<u8> {
    let pieces = name.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
    let padded = pieces.flat_map(|piece| {
        let zeros = if piece[0].is_ascii_digit() { 20usize.saturating_sub(piece.len()) } else { 0 };
        std::iter::repeat_n(b'0', zeros).chain(piece.iter().copied())
    });
    padded.collect()
}
