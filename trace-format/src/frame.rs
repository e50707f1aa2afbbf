//! The container: a header, then append-only frames, then a trailer that points at an index.
//!
//! ```text
//! header   magic (8)  format version (4)
//! frame    kind (4)  label length (4)  body length (8)  check (8)  label  body
//! trailer  offset of the index frame (8)  magic (8)
//! ```
//!
//! A label is a small rkyv record. A body holds the large, compressed parts that its label
//! describes. The check covers the frame up to its body, and the label holds each part's hash,
//! so a reader checks what it uses and no more. rkyv's own validation cannot replace the hashes:
//! it accepts some truncated archives. The index repeats every label, and a file without one is
//! read by scanning.

use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::ops::Deref;
use std::os::unix::fs::FileExt;

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Error as ArchiveError;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

use crate::part::{FramePart, PIECE};
use crate::{
    BlobHash, Branches, ChunkSummary, CodeVersion, CpuUse, DebugInfo, DebugSupplements, Error,
    Events, Expectation, ImageEnd, ImageStart, LateStart, MappedFile, Note, Packing, RunEnd,
    RunName, RunStart, StoredMonitor, limits,
};

/// The newest format. A trace is in format 1 unless an image in it starts late.
pub const FORMAT_VERSION: u32 = 2;
/// The line endings and the high bit show up a transfer that treated the file as text.
pub(crate) const MAGIC: [u8; 8] = *b"\x89TTD\r\n\x1a\n";
pub(crate) const HEADER_LENGTH: usize = 12;
pub(crate) const FRAME_HEAD_LENGTH: usize = 24;

/// zstd levels that keep up with a program on one other core. Events hold whatever the program
/// read, which is slower to compress than branches are.
pub(crate) const LEVEL: i32 = 1;
pub(crate) const EVENT_LEVEL: i32 = -3;

/// A reader skips frames of a kind that it does not know.
pub(crate) mod kind {
    pub const INDEX: u32 = 1;
    pub const RUN_START: u32 = 2;
    pub const RUN_END: u32 = 3;
    pub const IMAGE_START: u32 = 4;
    pub const IMAGE_END: u32 = 5;
    pub const CHUNK: u32 = 6;
    pub const BLOB: u32 = 7;
    pub const MAPPED_FILE: u32 = 8;
    pub const DEBUG_INFO: u32 = 9;
    pub const CPU_USE: u32 = 10;
    pub const STATE_PAGES: u32 = 11;
    pub const STATE: u32 = 12;
    pub const LATE_START: u32 = 13;
    pub const DEBUG_SUPPLEMENTS: u32 = 14;
    pub const MONITOR: u32 = 20;
    pub const NOTE: u32 = 21;
    pub const PACKING: u32 = 22;
    pub const EXPECTATION: u32 = 23;
    pub const RUN_NAME: u32 = 24;
    pub const MOMENT_NOTE: u32 = 25;
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct ChunkLabel {
    pub summary: ChunkSummary,
    pub branches: Option<FramePart>,
    pub events: FramePart,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct BlobLabel {
    pub hash: BlobHash,
    pub contents: FramePart,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct IndexEntry {
    pub kind: u32,
    pub label: Vec<u8>,
    pub body_offset: u64,
    pub body_length: u64,
}

/// A frame ready to be written. Making one does the compression, so it needs no lock on the file.
#[derive(Clone, Debug)]
pub struct EncodedFrame {
    pub(crate) kind: u32,
    pub(crate) label: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

pub(crate) trait Storable:
    for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, ArchiveError>>
{
}
impl<T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, ArchiveError>>> Storable for T {}

pub(crate) fn archive(value: &impl Storable) -> io::Result<Vec<u8>> {
    rkyv::api::high::to_bytes_in(value, Vec::new()).map_err(io::Error::other)
}

pub(crate) fn unarchive<T: Archive>(label: &[u8]) -> Result<T, Error>
where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, ArchiveError>>
        + Deserialize<T, HighDeserializer<ArchiveError>>,
{
    rkyv::from_bytes::<T, ArchiveError>(label)
        .map_err(|_| Error::damaged("a frame's label cannot be read"))
}

pub(crate) fn hash(pieces: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for piece in pieces {
        hasher.update(piece);
    }
    let mut first = [0; 8];
    hasher.finalize_xof().fill(&mut first);
    u64::from_le_bytes(first)
}

/// A fuzzer would never get past a real check.
pub(crate) fn has_hash(pieces: &[&[u8]], expected: u64) -> bool {
    cfg!(fuzzing) || hash(pieces) == expected
}

impl EncodedFrame {
    pub(crate) fn labelled(kind: u32, label: &impl Storable) -> io::Result<Self> {
        Ok(Self { kind, label: archive(label)?, body: Vec::new() })
    }

    pub fn run_start(record: &RunStart) -> io::Result<Self> {
        Self::labelled(kind::RUN_START, record)
    }

    pub fn run_end(record: &RunEnd) -> io::Result<Self> {
        Self::labelled(kind::RUN_END, record)
    }

    pub fn image_start(record: &ImageStart) -> io::Result<Self> {
        Self::labelled(kind::IMAGE_START, record)
    }

    pub fn late_start(record: &LateStart) -> io::Result<Self> {
        Self::labelled(kind::LATE_START, record)
    }

    pub fn image_end(record: &ImageEnd) -> io::Result<Self> {
        Self::labelled(kind::IMAGE_END, record)
    }

    pub fn mapped_file(record: &MappedFile) -> io::Result<Self> {
        Self::labelled(kind::MAPPED_FILE, record)
    }

    pub fn debug_info(record: &DebugInfo) -> io::Result<Self> {
        Self::labelled(kind::DEBUG_INFO, record)
    }

    pub fn debug_supplements(record: &DebugSupplements) -> io::Result<Self> {
        Self::labelled(kind::DEBUG_SUPPLEMENTS, record)
    }

    pub fn monitor(record: &StoredMonitor) -> io::Result<Self> {
        Self::labelled(kind::MONITOR, record)
    }

    pub fn cpu_use(record: &CpuUse) -> io::Result<Self> {
        Self::labelled(kind::CPU_USE, record)
    }

    pub fn note(record: &Note) -> io::Result<Self> {
        Self::labelled(kind::NOTE, record)
    }

    pub fn moment_note(record: &crate::MomentNote) -> io::Result<Self> {
        Self::labelled(kind::MOMENT_NOTE, record)
    }

    pub fn packing(record: &Packing) -> io::Result<Self> {
        Self::labelled(kind::PACKING, record)
    }

    pub fn expectation(record: &Expectation) -> io::Result<Self> {
        Self::labelled(kind::EXPECTATION, record)
    }

    pub fn run_name(record: &RunName) -> io::Result<Self> {
        Self::labelled(kind::RUN_NAME, record)
    }

    /// Without `branches`, only their digest in the summary is kept.
    pub fn chunk(
        summary: ChunkSummary,
        branches: Option<&Branches>,
        events: &Events,
    ) -> io::Result<Self> {
        Self::chunk_at(None, summary, branches, events)
    }

    /// As [`Self::chunk`], at a zstd level of the caller's choice.
    pub fn chunk_at(
        level: Option<i32>,
        summary: ChunkSummary,
        branches: Option<&Branches>,
        events: &Events,
    ) -> io::Result<Self> {
        let versions = events.code.iter().map(|it| size_of::<CodeVersion>() + it.bytes.len());
        let bytes = events.items.len() + versions.sum::<usize>();
        limits::check(bytes, limits::ARCHIVE_BYTES, "bytes of events in a chunk")
            .map_err(Error::into_refusal)?;
        let mut body = Vec::new();
        let mut store = |bytes: Vec<u8>, usual_level, limit| {
            FramePart::store(&bytes, level.unwrap_or(usual_level), limit, &mut body)
        };
        let branches =
            branches.map(|log| store(archive(log)?, LEVEL, limits::BRANCHES)).transpose()?;
        let events = store(archive(events)?, EVENT_LEVEL, limits::EVENTS)?;
        Ok(Self { body, ..Self::labelled(kind::CHUNK, &ChunkLabel { summary, branches, events })? })
    }

    /// `hash` must be [`BlobHash::of`] the contents.
    pub fn blob(hash: BlobHash, contents: &[u8]) -> io::Result<Self> {
        Self::blob_at(None, hash, contents)
    }

    /// As [`Self::blob`], at a zstd level of the caller's choice.
    pub fn blob_at(level: Option<i32>, hash: BlobHash, contents: &[u8]) -> io::Result<Self> {
        let mut body = Vec::new();
        let contents = FramePart::store(contents, level.unwrap_or(LEVEL), limits::BLOB, &mut body)?;
        Ok(Self { body, ..Self::labelled(kind::BLOB, &BlobLabel { hash, contents })? })
    }

    /// A whole file, which is read piece by piece.
    pub fn blob_of_file(file: &File) -> io::Result<(BlobHash, Self)> {
        let (length, mut hasher) = (file.metadata()?.len(), blake3::Hasher::new());
        limits::check(length, limits::BLOB_BYTES, "bytes in a stored file")
            .map_err(Error::into_refusal)?;
        let (contents, body) = FramePart::store_stream(length, LEVEL, limits::BLOB, |packed| {
            let mut buffer = vec![0; PIECE];
            (0..length).step_by(PIECE).try_for_each(|offset| {
                let piece = &mut buffer[..(length - offset).min(PIECE as u64) as usize];
                file.read_exact_at(piece, offset)?;
                hasher.update(piece);
                packed.write_all(piece)
            })
        })?;
        let hash = BlobHash(hasher.finalize().into());
        Ok((hash, Self { body, ..Self::labelled(kind::BLOB, &BlobLabel { hash, contents })? }))
    }

    /// The bytes that it takes in a trace.
    pub fn size(&self) -> usize {
        FRAME_HEAD_LENGTH + self.label.len() + self.body.len()
    }

    pub(crate) fn head(&self) -> Vec<u8> {
        let mut head = self.kind.to_le_bytes().to_vec();
        head.extend((self.label.len() as u32).to_le_bytes());
        head.extend((self.body.len() as u64).to_le_bytes());
        head.extend(hash(&[&head, &self.label]).to_le_bytes());
        head
    }
}

/// Why no frame could be read at an offset.
pub(crate) enum Unreadable {
    Cut,
    Corrupt,
}

/// Reads and checks the frame at `offset`, leaving its body alone.
pub(crate) fn read_frame(file: &[u8], offset: u64) -> Result<IndexEntry, Unreadable> {
    let rest = file.get(offset as usize..).ok_or(Unreadable::Cut)?;
    let (head, rest) = rest.split_at_checked(FRAME_HEAD_LENGTH).ok_or(Unreadable::Cut)?;
    let field = |at: usize, length: usize| {
        head[at..at + length].iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
    };
    let (label, rest) = rest.split_at_checked(field(4, 4) as usize).ok_or(Unreadable::Cut)?;
    if !has_hash(&[&head[..16], label], field(16, 8)) {
        return Err(Unreadable::Corrupt);
    }
    let body_length = field(8, 8);
    if body_length > rest.len() as u64 {
        return Err(Unreadable::Cut);
    }
    let body_offset = (file.len() - rest.len()) as u64;
    Ok(IndexEntry { kind: field(0, 4) as u32, label: label.to_vec(), body_offset, body_length })
}

/// A validated archive of a `T`, read in place.
pub struct Archived<T> {
    bytes: Vec<u8>,
    archived: PhantomData<fn() -> T>,
}

impl<T: Archive> Archived<T>
where
    T::Archived: for<'a> CheckBytes<HighValidator<'a, ArchiveError>>,
{
    pub fn validate(bytes: Vec<u8>) -> Option<Self> {
        rkyv::access::<T::Archived, ArchiveError>(&bytes).ok()?;
        Some(Self { bytes, archived: PhantomData })
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }
}

impl<T: Archive> Deref for Archived<T> {
    type Target = T::Archived;

    #[allow(unsafe_code)]
    fn deref(&self) -> &T::Archived {
        // SAFETY: `validate`, the only constructor, checked these bytes, and nothing changes them.
        unsafe { rkyv::access_unchecked::<T::Archived>(&self.bytes) }
    }
}
