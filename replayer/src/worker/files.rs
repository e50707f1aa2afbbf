//! A run's stored files, unpacked into memory that workers can map and cannot change.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use nix::fcntl::{FcntlArg, SealFlag, fcntl};
use nix::sys::memfd::{MFdFlags, memfd_create};
use ttd_trace_format::{BlobHash, Error, FileId};

use crate::ReplayError;
use crate::recording::Recording;

/// Each holds a descriptor.
const MOST_KEPT: usize = 128;
/// The most that is unpacked before a worker asks for it.
const MOST_AHEAD: (usize, u64) = (32, 256 << 20);

/// It is locked while the file is unpacked.
type UnpackedFileSlot = Arc<Mutex<Option<Arc<File>>>>;

pub struct UnpackedFiles {
    recording: Recording,
    slots: Mutex<HashMap<BlobHash, UnpackedFileSlot>>,
}

impl UnpackedFiles {
    pub fn new(recording: Recording) -> Self {
        Self { recording, slots: Mutex::default() }
    }

    pub fn get(&self, id: FileId) -> Result<Arc<File>, ReplayError> {
        let missing = || self.recording.error(Error::Missing(format!("mapped file {id}")));
        let hash = self.recording.run().files.get(&id).ok_or_else(missing)?.contents;
        let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
        if slots.len() >= MOST_KEPT && !slots.contains_key(&hash) {
            slots.clear();
        }
        let slot = slots.entry(hash).or_default().clone();
        drop(slots);
        let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
        let file = slot.clone().map_or_else(|| self.unpack(hash), Ok)?;
        Ok(slot.insert(file).clone())
    }

    fn unpack(&self, hash: BlobHash) -> Result<Arc<File>, ReplayError> {
        if let Some(cached) = self.recording.library().cached_file(self.recording.trace(), hash) {
            return Ok(cached.file.clone());
        }
        let flags = MFdFlags::MFD_CLOEXEC | MFdFlags::MFD_ALLOW_SEALING;
        let mut file = File::from(memfd_create(c"ttd", flags).map_err(io::Error::from)?);
        let written = self.recording.trace().write_blob(hash, &mut file);
        written.map_err(|cause| self.recording.error(cause))?;
        let seals = SealFlag::F_SEAL_WRITE | SealFlag::F_SEAL_GROW | SealFlag::F_SEAL_SHRINK;
        fcntl(&file, FcntlArg::F_ADD_SEALS(seals)).map_err(io::Error::from)?;
        Ok(file.into())
    }

    /// Unpacks the first few on another thread, in the order in which the run mapped them. It begins
    /// with the second, since a worker asks for the first at once.
    pub fn unpack_ahead(self: &Arc<Self>) {
        let (run, trace) = (self.recording.run(), self.recording.trace());
        let (mut seen, mut bytes) = (HashSet::new(), 0u64);
        let distinct = run.files.values().filter(|file| seen.insert(file.contents)).skip(1);
        let ahead = distinct.take(MOST_AHEAD.0).take_while(|file| {
            bytes += trace.blob_length(file.contents).unwrap_or(0);
            bytes <= MOST_AHEAD.1
        });
        let (ids, files): (Vec<_>, _) = (ahead.map(|file| file.id).collect(), Arc::downgrade(self));
        let unpack =
            move || ids.into_iter().try_for_each(|id| files.upgrade()?.get(id).ok().map(drop));
        // A failure shows again if a worker needs the file.
        let _ = std::thread::Builder::new().name("unpack".into()).spawn(unpack);
    }
}
