//! Opens a trace by mapping it. Opening reads only the labels; each large part is checked against
//! its hash when it is first used.

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;

use memmap2::Mmap;

use crate::catalogue::Catalogue;
use crate::frame::{
    Archived, FORMAT_VERSION, HEADER_LENGTH, IndexEntry, MAGIC, Part, Unreadable, kind, read_frame,
    unarchive,
};
use crate::{BlobHash, Branches, Chunk, DebugInfo, Error, Events, Run, StoredMonitor};

/// A chunk can hold one whole `read`, which the kernel caps just under 2 GiB.
const CHUNK_LIMIT: u64 = 4 << 30;
const BLOB_LIMIT: u64 = 16 << 30;

pub struct Trace {
    file: File,
    bytes: Mmap,
    format: u32,
    catalogue: Catalogue,
    damage: Option<String>,
}

impl Trace {
    pub fn open(path: &Path) -> Result<Self, Error> {
        // Checked by name first, because opening a FIFO would wait for its writer.
        if !path.metadata()?.is_file() {
            return Err(Error::NotATrace);
        }
        Self::from_file(File::open(path)?)
    }

    #[allow(unsafe_code)]
    pub fn from_file(file: File) -> Result<Self, Error> {
        // SAFETY: a trace is only ever appended to or replaced by renaming, so mapped bytes do not
        // change; and archives are copied out of the mapping before they are validated.
        let bytes = unsafe { Mmap::map(&file) }?;
        let format = match bytes.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk) {
            Some(version) => u32::from_le_bytes(*version),
            None => return Err(Error::NotATrace),
        };
        match format {
            0 => return Err(Error::damaged("its header names no format")),
            1..=FORMAT_VERSION => {}
            _ => return Err(Error::NewerFormat(format)),
        }
        let (frames, damage) = match read_index(&bytes) {
            Some(frames) => (frames, None),
            None => scan(&bytes),
        };
        let mut catalogue = Catalogue::default();
        frames.iter().try_for_each(|frame| catalogue.add(frame))?;
        if catalogue.runs.is_empty() {
            return Err(Error::Damaged(damage.unwrap_or_else(|| "it holds no run".into())));
        }
        Ok(Self { file, bytes, format, catalogue, damage })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub fn format(&self) -> u32 {
        self.format
    }

    /// Set if the file could only be read in part. Say so to the user.
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    /// Never empty.
    pub fn runs(&self) -> &[Run] {
        &self.catalogue.runs
    }

    /// `None` if the trace keeps only this chunk's digest.
    pub fn branches(&self, chunk: &Chunk) -> Result<Option<Archived<Branches>>, Error> {
        let name = || part_name("branch log", chunk);
        let Some(part) = &chunk.branches else { return Ok(None) };
        let bytes = part.load(&self.bytes, CHUNK_LIMIT, &name)?.into_owned();
        let ticks = chunk.summary.end_tick - chunk.summary.first_tick;
        match Archived::<Branches>::validate(bytes) {
            Some(log) if log.reader().ticks_left() == ticks => Ok(Some(log)),
            _ => Err(Error::damaged(format!("{} is malformed", name()))),
        }
    }

    pub fn events(&self, chunk: &Chunk) -> Result<Archived<Events>, Error> {
        let name = || part_name("event log", chunk);
        Archived::validate(chunk.events.load(&self.bytes, CHUNK_LIMIT, &name)?.into_owned())
            .ok_or_else(|| Error::damaged(format!("{} is malformed", name())))
    }

    pub fn blob(&self, hash: BlobHash) -> Result<Cow<'_, [u8]>, Error> {
        self.blob_part(hash)?.load(&self.bytes, BLOB_LIMIT, &|| blob_name(hash))
    }

    pub(crate) fn blob_part(&self, hash: BlobHash) -> Result<Part, Error> {
        self.catalogue.blobs.get(&hash).copied().ok_or_else(|| Error::Missing(blob_name(hash)))
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The size of a stored file, if the trace holds it.
    pub fn blob_length(&self, hash: BlobHash) -> Option<u64> {
        self.catalogue.blobs.get(&hash).map(|part| part.length)
    }

    /// The monitors for all runs, and those that came with the binaries of this one.
    pub fn monitors_of<'a>(&'a self, run: &'a Run) -> impl Iterator<Item = &'a StoredMonitor> {
        let was_mapped = |binary| run.files.values().any(|file| file.contents == binary);
        self.catalogue.monitors.iter().filter(move |monitor| monitor.binary.is_none_or(was_mapped))
    }

    /// The debug file and sources stored with a binary.
    pub fn debug_info(&self, binary: BlobHash) -> Option<&DebugInfo> {
        self.catalogue.debug_info.get(&binary)
    }
}

fn blob_name(hash: BlobHash) -> String {
    format!("the stored file {hash:?}")
}

fn part_name(part: &str, chunk: &Chunk) -> String {
    let summary = &chunk.summary;
    format!("the {part} of image {} from tick {}", summary.key.image, summary.first_tick)
}

fn read_index(file: &[u8]) -> Option<Vec<IndexEntry>> {
    let offset = file.strip_suffix(&MAGIC)?.last_chunk()?;
    let index = read_frame(file, u64::from_le_bytes(*offset)).ok()?;
    (index.kind == kind::INDEX).then(|| unarchive(&index.label).ok())?
}

/// The whole frames at the start of a file that has no usable index, and what stopped the scan.
fn scan(file: &[u8]) -> (Vec<IndexEntry>, Option<String>) {
    let mut frames = Vec::new();
    let mut offset = HEADER_LENGTH as u64;
    let damage = loop {
        match read_frame(file, offset) {
            Ok(frame) => {
                offset = frame.body_offset + frame.body_length;
                frames.push(frame);
            }
            Err(Unreadable::Cut) => break format!("it is cut short after {offset} bytes"),
            Err(Unreadable::Corrupt) => break format!("the frame at byte {offset} is corrupt"),
        }
    };
    (frames, Some(damage))
}
