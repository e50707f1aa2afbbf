//! Opens a trace by mapping it. Opening reads only the labels; each large part is checked against
//! its hash when it is first used.

use std::borrow::Cow;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::Path;

use memmap2::{Mmap, MmapOptions};

use crate::catalogue::Catalogue;
use crate::frame::{
    Archived, FORMAT_VERSION, HEADER_LENGTH, IndexEntry, MAGIC, Unreadable, kind, read_frame,
    unarchive,
};
use crate::part::FramePart;
use crate::{
    BlobHash, Branches, Chunk, DebugInfo, Error, Events, Note, Run, StoredMonitor, StoredSize,
    StoredSupplement, limits,
};

pub struct Trace {
    file: File,
    bytes: Mmap,
    format: u32,
    identity: BlobHash,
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

    pub fn from_file(file: File) -> Result<Self, Error> {
        let length = file.metadata()?.len();
        Self::from_file_of_length(file, length)
    }

    /// For a process that may not ask for a file's length.
    #[allow(unsafe_code)]
    pub fn from_file_of_length(file: File, length: u64) -> Result<Self, Error> {
        // SAFETY: a trace is only ever appended to or replaced by renaming, so mapped bytes do not
        // change; and archives are copied out of the mapping before they are validated.
        let bytes = unsafe { MmapOptions::new().len(length as usize).map(&file) }?;
        let format = match bytes.strip_prefix(&MAGIC).and_then(<[u8]>::first_chunk) {
            Some(version) => u32::from_le_bytes(*version),
            None if !bytes.is_empty() && MAGIC.starts_with(&bytes[..bytes.len().min(8)]) => {
                return Err(Error::damaged("it is cut short within its header"));
            }
            None if bytes.get(1..4) == Some(b"TTD") => {
                return Err(Error::damaged("its header is corrupt, as if it was sent as text"));
            }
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
        limits::check(frames.len(), limits::FRAMES, "frames")?;
        let mut catalogue = Catalogue::default();
        frames.iter().try_for_each(|frame| catalogue.add(frame))?;
        if catalogue.runs.is_empty() {
            return Err(Error::Damaged(damage.unwrap_or_else(|| "it holds no run".into())));
        }
        // Each label has the hashes of its parts.
        let mut hasher = blake3::Hasher::new();
        let replayed = frames.iter().filter(|it| it.kind != kind::MOMENT_NOTE);
        replayed.for_each(|it| _ = hasher.update(&it.kind.to_le_bytes()).update(&it.label));
        let identity = BlobHash(hasher.finalize().into());
        Ok(Self { file, bytes, format, identity, catalogue, damage })
    }

    /// Copies every frame to an empty file, but with `notes` in place of those of the run at `index`.
    pub fn copy_with_notes(
        &self,
        index: usize,
        notes: &[crate::MomentNote],
        file: File,
    ) -> Result<File, Error> {
        let frames = read_index(&self.bytes).ok_or_else(|| Error::damaged("it has no index"))?;
        let (mut writer, run) = (crate::Writer::new(file)?, self.runs()[index].start.run);
        for IndexEntry { kind, label, body_offset, body_length } in frames {
            if kind != kind::MOMENT_NOTE || unarchive::<crate::MomentNote>(&label)?.run != run {
                let body = self.bytes[body_offset as usize..][..body_length as usize].to_vec();
                writer.append(crate::EncodedFrame { kind, label, body })?;
            }
        }
        for note in notes {
            writer.append(crate::EncodedFrame::moment_note(&crate::MomentNote {
                run,
                ..note.clone()
            })?)?;
        }
        Ok(writer.finish()?)
    }

    /// Whether a file still begins with a trace's header.
    pub fn has_header(file: &File) -> bool {
        let mut magic = [0; MAGIC.len()];
        file.read_exact_at(&mut magic, 0).is_ok() && magic == MAGIC
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    /// It differs between two traces that could replay differently, and is found without reading them.
    pub fn identity(&self) -> BlobHash {
        self.identity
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
        let bytes = part.load(&self.bytes, &name)?.into_owned();
        let ticks = chunk.summary.end_tick - chunk.summary.first_tick;
        match Archived::<Branches>::validate(bytes) {
            Some(log) if log.reader().ticks_left() == ticks => Ok(Some(log)),
            _ => Err(Error::damaged(format!("{} is malformed", name()))),
        }
    }

    pub fn events(&self, chunk: &Chunk) -> Result<Archived<Events>, Error> {
        let name = || part_name("event log", chunk);
        Archived::validate(chunk.events.load(&self.bytes, &name)?.into_owned())
            .ok_or_else(|| Error::damaged(format!("{} is malformed", name())))
    }

    pub fn blob(&self, hash: BlobHash) -> Result<Cow<'_, [u8]>, Error> {
        self.blob_part(hash)?.load(&self.bytes, &|| self.blob_name(hash))
    }

    /// As [`Self::blob`], with little of it in memory at a time.
    pub fn write_blob(&self, hash: BlobHash, to: &mut dyn Write) -> Result<(), Error> {
        self.blob_part(hash)?.write(&self.bytes, &|| self.blob_name(hash), to)
    }

    /// Checks every part against its hash, whether or not anything needs it.
    pub fn check(&self) -> Result<(), Error> {
        for (&hash, part) in &self.catalogue.blobs {
            part.stored(&self.bytes, &|| self.blob_name(hash))?;
        }
        let images = self.runs().iter().flat_map(|run| run.images.values());
        for state in images.clone().flat_map(|image| &image.states) {
            state.parts().try_for_each(|it| it.stored(&self.bytes, &|| state.name()).map(drop))?;
        }
        for chunk in images.flat_map(|image| &image.chunks) {
            if let Some(part) = &chunk.branches {
                part.stored(&self.bytes, &|| part_name("branch log", chunk))?;
            }
            chunk.events.stored(&self.bytes, &|| part_name("event log", chunk))?;
        }
        Ok(())
    }

    fn blob_name(&self, hash: BlobHash) -> String {
        let mapped = self.runs().iter().flat_map(|run| run.files.values());
        let sources = self.catalogue.debug_info.values().flat_map(|info| &info.sources);
        let mut paths = mapped
            .map(|file| (file.contents, &file.path[..]))
            .chain(sources.map(|source| (source.contents, source.path.as_bytes())));
        match paths.find(|(contents, _)| *contents == hash) {
            Some((_, path)) => format!("the copy of {}", path.escape_ascii()),
            None => format!("the stored file {hash:?}"),
        }
    }

    pub(crate) fn blob_part(&self, hash: BlobHash) -> Result<FramePart, Error> {
        self.catalogue.blobs.get(&hash).copied().ok_or_else(|| Error::Missing(self.blob_name(hash)))
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// The size of a stored file, if the trace holds it.
    pub fn blob_length(&self, hash: BlobHash) -> Option<u64> {
        self.catalogue.blobs.get(&hash).map(|part| part.length)
    }

    pub fn blob_size(&self, hash: BlobHash) -> Option<StoredSize> {
        self.catalogue.blobs.get(&hash).copied().map(Into::into)
    }

    /// What its sender wrote, in order. The text is not yet safe to print.
    pub fn notes(&self) -> &[Note] {
        &self.catalogue.notes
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

    pub fn debug_supplements(&self, binary: BlobHash) -> &[StoredSupplement] {
        self.catalogue.debug_supplements.get(&binary).map_or(&[], |list| &list.files)
    }
}

fn part_name(part: &str, chunk: &Chunk) -> String {
    let summary = &chunk.summary;
    format!("the {part} of image {} from tick {}", summary.key.image, summary.first_tick)
}

fn index_offset(file: &[u8]) -> Option<u64> {
    file.strip_suffix(&MAGIC)?.last_chunk().copied().map(u64::from_le_bytes)
}

fn read_index(file: &[u8]) -> Option<Vec<IndexEntry>> {
    let index = read_frame(file, index_offset(file)?).ok()?;
    let frames: Vec<IndexEntry> =
        (index.kind == kind::INDEX).then(|| unarchive(&index.label).ok())??;
    // Frames that shared their bytes could make a small file stand for any amount.
    let end = frames.iter().try_fold(0, |end, frame| {
        frame.body_offset.checked_add(frame.body_length).filter(|_| frame.body_offset >= end)
    })?;
    (end <= index.body_offset).then_some(frames)
}

/// The whole frames at the start of a file that has no usable index, and what stopped the scan.
fn scan(file: &[u8]) -> (Vec<IndexEntry>, Option<String>) {
    let mut frames = Vec::new();
    let mut offset = HEADER_LENGTH as u64;
    let damage = loop {
        match read_frame(file, offset) {
            Ok(frame) if frame.kind == kind::INDEX => break "its last bytes are lost".into(),
            Ok(_) if frames.len() > limits::FRAMES => break "it has too many frames".into(),
            Ok(frame) => {
                offset = frame.body_offset + frame.body_length;
                frames.push(frame);
            }
            Err(_) if index_offset(file) == Some(offset) => break "its index is corrupt".into(),
            Err(Unreadable::Cut) => break format!("it is cut short after {offset} bytes"),
            Err(Unreadable::Corrupt) => break format!("the frame at byte {offset} is corrupt"),
        }
    };
    (frames, Some(damage))
}
