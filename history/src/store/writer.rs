//! Appending to a history file, one process at a time.

use std::collections::HashSet;
use std::fs::File;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::frames::{FORMAT, LARGEST, StoreFrame, StoreFrameKind, file_header};
use super::{Store, StoreRecord};
use crate::error::{Attempt, Error, Result};
use crate::tree::Digest;

const BUFFERED: usize = 1 << 20;

/// Frames on their way to the end of a file.
pub(super) struct Appender {
    path: PathBuf,
    file: File,
    /// Where the buffer goes.
    offset: u64,
    buffer: Vec<u8>,
    compressor: zstd::bulk::Compressor<'static>,
}

impl Appender {
    pub fn new(path: &Path, file: File, offset: u64) -> Result<Self> {
        let compressor = zstd::bulk::Compressor::new(3).to("write", path)?;
        Ok(Self { path: path.into(), file, offset, buffer: Vec::new(), compressor })
    }

    pub fn blob(&mut self, content: &[u8]) -> Result<()> {
        self.pack(StoreFrameKind::Blob, Digest::of(content), content)
    }

    pub fn record(&mut self, record: &StoreRecord) -> Result<()> {
        let json = serde_json::to_vec(record).to("write", &self.path)?;
        self.pack(StoreFrameKind::Record, Digest::of(&json), &json)
    }

    fn pack(&mut self, kind: StoreFrameKind, digest: Digest, content: &[u8]) -> Result<()> {
        if content.len() as u64 > LARGEST {
            let size = content.len() >> 20;
            return Err(Error::Refused(format!("{size} MiB is too much to store in one piece")));
        }
        let packed = self.compressor.compress(content).to("write", &self.path)?;
        let (length, packed_length) = (content.len() as u32, packed.len() as u32);
        self.copy(StoreFrame { kind, digest, length, packed_length, offset: 0 }, &packed)
    }

    pub fn copy(&mut self, frame: StoreFrame, packed: &[u8]) -> Result<()> {
        let offset = self.offset + self.buffer.len() as u64;
        self.buffer.extend(StoreFrame { offset, ..frame }.header());
        self.buffer.extend(packed);
        if self.buffer.len() > BUFFERED { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result<()> {
        self.file.write_all_at(&self.buffer, self.offset).to("write", &self.path)?;
        self.offset += self.buffer.len() as u64;
        self.buffer.clear();
        Ok(())
    }
}

/// Holds the store's lock. What was added is sure to be there only after [`Self::finish`].
pub(crate) struct StoreWriter<'s> {
    store: &'s mut Store,
    appender: Appender,
    added: HashSet<Digest>,
}

impl Store {
    /// Takes the lock, which lasts as long as the file returned, and catches up.
    pub(super) fn lock(&mut self) -> Result<File> {
        if self.project.is_none() {
            return Err(Error::Refused("an exported history is never changed".into()));
        }
        loop {
            let file = File::options().write(true).custom_flags(libc::O_NOFOLLOW).open(&self.path);
            let file = file.to("write", &self.path)?;
            file.lock().to("lock", &self.path)?;
            // It may have been pruned while this waited.
            if self.is_current(&file)? {
                self.refresh()?;
                return Ok(file);
            }
        }
    }

    pub(crate) fn writer(&mut self) -> Result<StoreWriter<'_>> {
        let file = self.lock()?;
        if file.metadata().to("read", &self.path)?.len() > self.end {
            // The rest is a frame whose writer was killed.
            file.set_len(self.end).to("write", &self.path)?;
        }
        let appender = Appender::new(&self.path, file, self.end)?;
        Ok(StoreWriter { store: self, appender, added: HashSet::new() })
    }

    pub(crate) fn append(&mut self, record: &StoreRecord) -> Result<()> {
        let mut writer = self.writer()?;
        writer.record(record)?;
        writer.finish()
    }
}

impl StoreWriter<'_> {
    pub fn store(&self) -> &Store {
        self.store
    }

    pub fn blob(&mut self, content: &[u8]) -> Result<Digest> {
        let digest = Digest::of(content);
        if !self.store.has(digest) && self.added.insert(digest) {
            self.appender.pack(StoreFrameKind::Blob, digest, content)?;
        }
        Ok(digest)
    }

    pub fn record(&mut self, record: &StoreRecord) -> Result<()> {
        // Only snapshots differ between the formats, and all that an older one holds is still valid.
        if self.store.format < FORMAT && matches!(record, StoreRecord::Snapshot(_)) {
            self.appender.file.write_all_at(&file_header(), 0).to("write", &self.store.path)?;
            self.store.format = FORMAT;
        }
        self.appender.record(record)
    }

    pub fn finish(mut self) -> Result<()> {
        self.appender.flush()?;
        self.store.read_new_frames().map(drop)
    }
}
