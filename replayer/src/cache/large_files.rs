//! A trace's largest stored files, unpacked once. Most are programs with much debug info.
#![allow(unsafe_code)]

use std::fs::File;
use std::sync::Arc;

use memmap2::Mmap;
use ttd_trace_format::{BlobHash, Trace};

use super::folder::CacheFolder;

/// A shorter file is unpacked in a tenth of a second.
const LEAST_LENGTH: u64 = 64 << 20;
const NAME: &str = "unpacked.file";

pub struct UnpackedFile {
    /// It is open only for reading.
    pub file: Arc<File>,
    bytes: Mmap,
}

impl AsRef<[u8]> for UnpackedFile {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl UnpackedFile {
    /// `None` if it is not worth caching, or cannot be cached.
    pub fn of(trace: &Trace, hash: BlobHash, limit: Option<u64>) -> Option<Self> {
        let length = trace.blob_length(hash).filter(|length| *length >= LEAST_LENGTH)?;
        let folder = CacheFolder::open(hash, limit)?;
        // Another trace may give the same name to other bytes.
        let read = || {
            let file = File::open(folder.path.join(NAME)).ok()?;
            // SAFETY: a file of the cache is never changed, but only replaced by another.
            let bytes = unsafe { Mmap::map(&file) }.ok()?;
            (BlobHash::of(&bytes) == hash).then(|| Self { file: file.into(), bytes })
        };
        read().or_else(|| {
            let mut file = (length <= folder.limit()).then(|| folder.new_file().ok())??;
            trace.write_blob(hash, &mut file).ok()?;
            folder.keep(file, NAME).ok().and_then(|()| read())
        })
    }
}
