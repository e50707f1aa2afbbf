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

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read};
use std::marker::PhantomData;
use std::ops::Deref;

use rkyv::api::high::{HighDeserializer, HighSerializer, HighValidator};
use rkyv::bytecheck::CheckBytes;
use rkyv::rancor::Error as ArchiveError;
use rkyv::ser::allocator::ArenaHandle;
use rkyv::{Archive, Deserialize, Serialize};

use crate::{
    BlobHash, Branches, ChunkSummary, DebugInfo, Error, Events, ImageEnd, ImageStart, MappedFile,
    RunEnd, RunStart, StoredMonitor,
};

pub const FORMAT_VERSION: u32 = 1;
/// The line endings and the high bit show up a transfer that treated the file as text.
pub(crate) const MAGIC: [u8; 8] = *b"\x89TTD\r\n\x1a\n";
pub(crate) const HEADER_LENGTH: usize = 12;
pub(crate) const FRAME_HEAD_LENGTH: usize = 24;

/// zstd levels that keep up with a program on one other core. Events hold whatever the program
/// read, which is slower to compress than branches are.
const LEVEL: i32 = 1;
const EVENT_LEVEL: i32 = -3;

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
    pub const MONITOR: u32 = 20;
}

/// Where a part lies within its frame's body.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub(crate) struct Part {
    pub offset: u64,
    pub stored_length: u64,
    pub length: u64,
    /// One zstd frame, if set.
    pub compressed: bool,
    /// Of the stored bytes.
    pub hash: u64,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct ChunkLabel {
    pub summary: ChunkSummary,
    pub branches: Option<Part>,
    pub events: Part,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct BlobLabel {
    pub hash: BlobHash,
    pub contents: Part,
}

#[derive(Clone, Debug, Archive, Serialize, Deserialize)]
pub(crate) struct IndexEntry {
    pub kind: u32,
    pub label: Vec<u8>,
    pub body_offset: u64,
    pub body_length: u64,
}

/// A frame ready to be written. Making one does the compression, so it needs no lock on the file.
#[derive(Debug)]
pub struct Frame {
    pub(crate) kind: u32,
    pub(crate) label: Vec<u8>,
    pub(crate) body: Vec<u8>,
}

pub(crate) trait Storable:
    for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, ArchiveError>>
{
}
impl<T: for<'a> Serialize<HighSerializer<Vec<u8>, ArenaHandle<'a>, ArchiveError>>> Storable for T {}

fn archive(value: &impl Storable) -> io::Result<Vec<u8>> {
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

fn hash(pieces: &[&[u8]]) -> u64 {
    let mut hasher = blake3::Hasher::new();
    for piece in pieces {
        hasher.update(piece);
    }
    let mut first = [0; 8];
    hasher.finalize_xof().fill(&mut first);
    u64::from_le_bytes(first)
}

impl Frame {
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

    pub fn image_end(record: &ImageEnd) -> io::Result<Self> {
        Self::labelled(kind::IMAGE_END, record)
    }

    pub fn mapped_file(record: &MappedFile) -> io::Result<Self> {
        Self::labelled(kind::MAPPED_FILE, record)
    }

    pub fn debug_info(record: &DebugInfo) -> io::Result<Self> {
        Self::labelled(kind::DEBUG_INFO, record)
    }

    pub fn monitor(record: &StoredMonitor) -> io::Result<Self> {
        Self::labelled(kind::MONITOR, record)
    }

    /// Without `branches`, only their digest in the summary is kept.
    pub fn chunk(
        summary: ChunkSummary,
        branches: Option<&Branches>,
        events: &Events,
    ) -> io::Result<Self> {
        let mut body = Vec::new();
        let branches =
            branches.map(|log| Part::store(&archive(log)?, LEVEL, &mut body)).transpose()?;
        let events = Part::store(&archive(events)?, EVENT_LEVEL, &mut body)?;
        Ok(Self { body, ..Self::labelled(kind::CHUNK, &ChunkLabel { summary, branches, events })? })
    }

    /// `hash` must be [`BlobHash::of`] the contents.
    pub fn blob(hash: BlobHash, contents: &[u8]) -> io::Result<Self> {
        let mut body = Vec::new();
        let contents = Part::store(contents, LEVEL, &mut body)?;
        Ok(Self { body, ..Self::labelled(kind::BLOB, &BlobLabel { hash, contents })? })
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
    if hash(&[&head[..16], label]) != field(16, 8) {
        return Err(Unreadable::Corrupt);
    }
    let body_length = field(8, 8);
    if body_length > rest.len() as u64 {
        return Err(Unreadable::Cut);
    }
    let body_offset = (file.len() - rest.len()) as u64;
    Ok(IndexEntry { kind: field(0, 4) as u32, label: label.to_vec(), body_offset, body_length })
}

impl Part {
    fn store(bytes: &[u8], level: i32, body: &mut Vec<u8>) -> io::Result<Self> {
        thread_local!(static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
        let packed = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(level)?;
            compressor.compress(bytes)
        })?;
        let compressed = packed.len() < bytes.len();
        let stored = if compressed { &packed } else { bytes };
        let offset = body.len() as u64;
        body.extend_from_slice(stored);
        Ok(Self {
            offset,
            stored_length: stored.len() as u64,
            length: bytes.len() as u64,
            compressed,
            hash: hash(&[stored]),
        })
    }

    /// Makes `offset` count from the start of the file, once it is known to lie within the body.
    pub(crate) fn locate(&mut self, frame: &IndexEntry) -> Result<(), Error> {
        let end = self.offset.checked_add(self.stored_length);
        if end.is_none_or(|end| end > frame.body_length) {
            return Err(Error::damaged("a part lies outside its frame"));
        }
        self.offset = self.offset.saturating_add(frame.body_offset);
        Ok(())
    }

    pub(crate) fn stored<'a>(&self, file: &'a [u8]) -> Option<&'a [u8]> {
        file.get(self.offset as usize..)?.get(..self.stored_length as usize)
    }

    /// The bytes of a located part, refused if over `limit`. `name` is for the error message.
    pub(crate) fn load<'a>(
        &self,
        file: &'a [u8],
        limit: u64,
        name: &dyn Fn() -> String,
    ) -> Result<Cow<'a, [u8]>, Error> {
        let damaged = |how: &str| Error::damaged(format!("{} {how}", name()));
        let stored = self.stored(file).ok_or_else(|| damaged("lies past the end of the file"))?;
        if hash(&[stored]) != self.hash {
            return Err(damaged("does not match its hash"));
        }
        if !self.compressed {
            return Ok(Cow::Borrowed(stored));
        }
        if self.length > limit {
            return Err(damaged(&format!("is larger than the limit of {} MiB", limit >> 20)));
        }
        // A large claim is believed only as far as the bytes really come.
        let unpacked = if self.length <= 256 << 20 {
            zstd::bulk::decompress(stored, self.length as usize)
        } else {
            let mut bytes = Vec::new();
            zstd::Decoder::with_buffer(stored)
                .and_then(|decoder| decoder.take(self.length + 1).read_to_end(&mut bytes))
                .map(|_| bytes)
        };
        match unpacked {
            Ok(bytes) if bytes.len() as u64 == self.length => Ok(Cow::Owned(bytes)),
            _ => Err(damaged("cannot be decompressed")),
        }
    }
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
    pub(crate) fn validate(bytes: Vec<u8>) -> Option<Self> {
        rkyv::access::<T::Archived, ArchiveError>(&bytes).ok()?;
        Some(Self { bytes, archived: PhantomData })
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
