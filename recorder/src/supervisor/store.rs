//! Stores mapped files, each once, and with each binary its own debug file and sources. The work
//! is done on a thread of its own, so that the program does not wait for it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use nix::sys::resource::{Resource, getrlimit};
use ttd_symbols::{
    ElfBytes, Module, has_debug_info, is_toolchain_source, own_debug_file, path_on_disk,
};
use ttd_trace_format::{
    BlobHash, DebugInfo, DebugSupplements, EncodedFrame, FileId, ImageKey, MappedFile, SourceFile,
    StoredSupplement,
};

use super::in_place::{InPlaceFile, InPlaceFiles};
use super::run::Run;
use super::shipped_monitors;
use super::sink::Sink;
use super::trace_file::lock;
use crate::link::FileIdentity;

/// Each waiting job holds a descriptor, or a file's contents.
const QUEUE_LENGTH: usize = 64;
/// A larger file is read piece by piece, while the program runs on.
const LARGEST_READ_AT_ONCE: u64 = 256 << 20;
const LARGEST_SOURCE: u64 = 64 << 20;

pub type Part = Option<(u64, u64)>;
type Version = (FileIdentity, Part, u64);

pub struct Mapped {
    pub run: Arc<Run>,
    pub key: ImageKey,
    pub id: FileId,
    pub path: Vec<u8>,
    pub file: Arc<File>,
    pub part: Part,
    /// The program does not wait for it to be read.
    pub is_installed: bool,
    pub is_in_place: bool,
    /// When it had last been written, as the program found it.
    pub modified: Option<SystemTime>,
    /// Any change to it would show in its time stamp or in its digest.
    pub is_stamped: bool,
    pub digest: u64,
}

enum Job {
    /// With the contents, if they had to be read at once.
    Store(Mapped, Option<Version>, Option<io::Result<Vec<u8>>>),
    Compare(Arc<Run>, FileId, Arc<InPlaceFile>),
    Answer(SyncSender<()>),
}

#[derive(Clone)]
pub struct Store {
    sink: Arc<Sink>,
    jobs: SyncSender<Job>,
    /// The versions that have a job, done or not.
    queued: Arc<Mutex<HashSet<Version>>>,
    in_place: Arc<Mutex<InPlaceFiles>>,
    blobs: Arc<Mutex<HashSet<BlobHash>>>,
}

impl Store {
    pub(super) fn start(sink: Arc<Sink>) -> io::Result<Self> {
        let (_, descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
        let (jobs, queue) = sync_channel(QUEUE_LENGTH.min(descriptors as usize / 32));
        let in_place = Arc::new(InPlaceFiles::new(descriptors as usize / 8).into());
        let (queued, blobs, versions, hashes) = Default::default();
        let store = Self { sink: sink.clone(), jobs, queued, in_place, blobs };
        let mut worker = Worker { sink, blobs: store.blobs.clone(), versions, hashes };
        std::thread::Builder::new().name("store".into()).spawn(move || {
            for job in queue {
                match job {
                    Job::Store(mapped, version, contents) => {
                        worker.store(&mapped, version, contents);
                        worker.sink.file_done();
                    }
                    Job::Compare(run, id, file) => worker.compare(&run, id, &file),
                    Job::Answer(done) => _ = done.send(()),
                }
            }
        })?;
        Ok(store)
    }

    /// Unless it is installed or very large, the file has been read by the time this returns. One that
    /// is mapped in place comes back, for [`Self::compare`].
    pub fn add(&self, mapped: Mapped) -> Option<Arc<InPlaceFile>> {
        let metadata = mapped.file.metadata().ok();
        let as_mapped = metadata.as_ref().filter(|now| now.modified().ok() == mapped.modified);
        let identity = as_mapped.and_then(FileIdentity::of);
        let kept = mapped.is_in_place.then(|| lock(&self.in_place).keep(&mapped, identity));
        let is_small = metadata.is_some_and(|found| found.len() <= LARGEST_READ_AT_ONCE);
        let at_once = !mapped.is_installed && (is_small || mapped.part.is_some());
        let version = identity
            .filter(|_| mapped.is_stamped)
            .map(|identity| (identity, mapped.part, mapped.digest));
        let is_known = version.is_some_and(|version| lock(&self.queued).contains(&version));
        let contents = (at_once && !is_known).then(|| read(&mapped.file, mapped.part));
        let run = mapped.run.clone();
        self.sink.expect_file();
        if self.jobs.send(Job::Store(mapped, version, contents)).is_err() {
            run.damage("a mapped file could not be stored, because of a bug in ttd".into());
            self.sink.file_done();
        }
        lock(&self.queued).extend(version);
        kept.flatten()
    }

    /// From now on [`Self::compare`] knows of a write that leaves the time stamps as they were.
    pub fn watch(&self, file: &InPlaceFile) {
        lock(&self.in_place).watch(file);
    }

    /// Marks the run as damaged if `file` has been written since it was stored.
    pub fn compare(&self, run: &Arc<Run>, id: FileId, file: &Arc<InPlaceFile>) {
        if !file.is_surely_unchanged(run) {
            let _ = self.jobs.send(Job::Compare(run.clone(), id, file.clone()));
            self.wait();
        }
    }

    /// True if the trace does not hold this blob yet, and the caller is now to store it.
    pub fn claim(&self, hash: BlobHash) -> bool {
        lock(&self.blobs).insert(hash)
    }

    pub fn wait(&self) {
        let (done, answer) = sync_channel(1);
        if self.jobs.send(Job::Answer(done)).is_ok() {
            let _ = answer.recv();
        }
    }
}

fn read(file: &File, part: Part) -> io::Result<Vec<u8>> {
    let (offset, length) = part.unwrap_or((0, u64::MAX));
    let mut bytes = vec![0; file.metadata()?.len().saturating_sub(offset).min(length) as usize];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

struct Worker {
    sink: Arc<Sink>,
    blobs: Arc<Mutex<HashSet<BlobHash>>>,
    versions: HashMap<Version, BlobHash>,
    /// Of the files that are mapped in place, by run and file id.
    hashes: HashMap<(u32, FileId), BlobHash>,
}

impl Worker {
    fn compare(&self, run: &Run, id: FileId, kept: &InPlaceFile) {
        let metadata = kept.file.metadata();
        let now = match kept.part {
            Some(_) => read(&kept.file, kept.part).map(|bytes| BlobHash::of(&bytes)),
            None => EncodedFrame::blob_of_file(&kept.file).map(|(hash, _)| hash),
        };
        if now.ok().as_ref() != self.hashes.get(&(run.id, id))
            || !metadata.is_ok_and(|metadata| kept.accept_unless_written(&metadata))
        {
            run.damage(format!(
                "{} was overwritten while it ran, so the trace may not replay; replace a binary \
                 by renaming, or wait until the run has ended",
                kept.path.escape_ascii()
            ));
        }
    }

    fn store(
        &mut self,
        mapped: &Mapped,
        version: Option<Version>,
        contents: Option<io::Result<Vec<u8>>>,
    ) {
        let known = version.and_then(|version| self.versions.get(&version).copied());
        let stored = known.map(Ok).unwrap_or_else(|| {
            let is_read_late = contents.is_none();
            let bytes = contents.or_else(|| mapped.part.map(|_| read(&mapped.file, mapped.part)));
            let bytes = bytes.transpose()?;
            let (hash, is_new) = match &bytes {
                Some(bytes) => self.blob(bytes),
                None => self.streamed_blob(&mapped.file)?,
            };
            if is_read_late && mapped.file.metadata()?.modified().ok() != mapped.modified {
                return Err(io::Error::other("it was overwritten before ttd had read it"));
            }
            self.versions.extend(version.map(|version| (version, hash)));
            if is_new && mapped.part.is_none() {
                // The run replays without them, even if its debug info makes a parser panic.
                let _ = catch_unwind(AssertUnwindSafe(|| self.companions(mapped, hash, bytes)));
            }
            io::Result::Ok(hash)
        });
        match stored {
            Ok(contents) => {
                let Mapped { key, id, .. } = *mapped;
                self.hashes.extend(mapped.is_in_place.then_some(((key.run, id), contents)));
                self.sink.append(EncodedFrame::mapped_file(&MappedFile {
                    key,
                    id,
                    path: mapped.path.clone(),
                    contents,
                }));
            }
            Err(error) => mapped
                .run
                .damage(format!("{} could not be stored: {error}", mapped.path.escape_ascii())),
        }
    }

    /// Also says whether it is new to the trace.
    fn blob(&mut self, bytes: &[u8]) -> (BlobHash, bool) {
        let hash = BlobHash::of(bytes);
        let is_new = lock(&self.blobs).insert(hash);
        if is_new {
            self.sink.append(EncodedFrame::blob(hash, bytes));
        }
        (hash, is_new)
    }

    /// As [`Self::blob`], with no more of the file in memory than its compressed form.
    fn streamed_blob(&mut self, file: &File) -> io::Result<(BlobHash, bool)> {
        let (hash, frame) = EncodedFrame::blob_of_file(file)?;
        let is_new = lock(&self.blobs).insert(hash);
        if is_new {
            self.sink.append(Ok(frame));
        }
        Ok((hash, is_new))
    }

    /// Stores a binary's monitors, debug file and sources. `bytes` are its own, if they were read.
    fn companions(
        &mut self,
        mapped: &Mapped,
        binary: BlobHash,
        bytes: Option<Vec<u8>>,
    ) -> io::Result<()> {
        let path = Path::new(OsStr::from_bytes(&mapped.path));
        for monitor in shipped_monitors::beside(path, binary) {
            self.sink.append(EncodedFrame::monitor(&monitor));
        }
        let separate = own_debug_file(path, &mapped.file);
        if separate.is_some() || has_debug_info(&mapped.file) {
            // Not mapped, for that would end the supervisor if the file were truncated.
            let bytes = bytes.map_or_else(|| read(&mapped.file, None), Ok)?;
            let built = mapped.file.metadata()?.modified()?;
            self.debug_info(binary, path, Arc::new(bytes), separate.as_deref(), built);
        }
        Ok(())
    }

    fn debug_info(
        &mut self,
        binary: BlobHash,
        binary_path: &Path,
        bytes: ElfBytes,
        separate: Option<&Path>,
        built: SystemTime,
    ) {
        let Ok(mut module) = Module::new(bytes) else { return };
        let mut debug_file = None;
        if let Some(bytes) = separate.and_then(|path| std::fs::read(path).ok()).map(Arc::new)
            && let Ok(with_debug_info) = module.with_debug_file(bytes.clone())
        {
            (module, debug_file) = (with_debug_info, Some(self.blob(&bytes).0));
        }
        if !module.has_line_info() {
            return;
        }
        let found = module.supplements_beside(binary_path, separate.unwrap_or(binary_path));
        if !found.is_empty() {
            let files = Vec::from_iter(found.iter().map(|it| StoredSupplement {
                path: it.path.as_os_str().as_bytes().into(),
                contents: self.blob(it.file.bytes()).0,
            }));
            self.sink.append(EncodedFrame::debug_supplements(&DebugSupplements { binary, files }));
            module = module.with_supplements(found.into_iter().map(|it| it.file));
        }
        let paths = module.source_paths();
        let own = paths.iter().filter(|path| !is_toolchain_source(path));
        let sources: Vec<_> =
            own.filter_map(|path| self.source(path, binary_path, built)).collect();
        if debug_file.is_some() || !sources.is_empty() {
            self.sink.append(EncodedFrame::debug_info(&DebugInfo { binary, debug_file, sources }));
        }
    }

    /// A relative path starts where the build did, which is most likely a folder around the binary.
    fn source(&mut self, path: &str, binary: &Path, built: SystemTime) -> Option<SourceFile> {
        let name = path_on_disk(path);
        let folders = binary.ancestors().skip(1).chain([Path::new(".")]);
        let found = folders.map(|folder| folder.join(&name)).find(|it| it.is_file())?;
        let metadata = found.metadata().ok().filter(|it| it.len() <= LARGEST_SOURCE)?;
        let mut bytes = Vec::new();
        File::open(found).ok()?.take(LARGEST_SOURCE).read_to_end(&mut bytes).ok()?;
        let newer_than_binary = metadata.modified().is_ok_and(|saved| saved > built);
        Some(SourceFile { path: path.into(), contents: self.blob(&bytes).0, newer_than_binary })
    }
}
