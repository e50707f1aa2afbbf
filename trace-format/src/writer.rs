//! Appends frames to a trace file. Every frame goes straight to the file, so whatever happens to
//! the writer, all the frames before the last are whole.
//!
//! Each frame first passes the checks that a reader will make, by the reader's own code. So what a
//! writer accepts, a reader opens.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use crate::catalogue::Catalogue;
use crate::frame::{
    EncodedFrame, FORMAT_VERSION, FRAME_HEAD_LENGTH, HEADER_LENGTH, IndexEntry, MAGIC, kind,
};
use crate::{Error, limits};

pub struct Writer {
    file: File,
    length: u64,
    index: Vec<IndexEntry>,
    index_bytes: usize,
    catalogue: Catalogue,
}

impl Writer {
    /// Starts a trace in an empty file.
    pub fn new(mut file: File) -> io::Result<Self> {
        file.write_all(&[&MAGIC[..], &1_u32.to_le_bytes()].concat())?;
        let (index, index_bytes, catalogue) = Default::default();
        Ok(Self { file, length: HEADER_LENGTH as u64, index, index_bytes, catalogue })
    }

    /// A frame that a reader would refuse is not written, and gives [`io::ErrorKind::InvalidData`].
    /// After any error nothing more may be appended.
    pub fn append(&mut self, frame: EncodedFrame) -> io::Result<()> {
        let entry = self.entry_for(&frame);
        self.check(&entry).map_err(Error::into_refusal)?;
        self.write(&frame, entry)
    }

    /// For the tests of readers, which need traces that [`Self::append`] would not write.
    pub fn append_unchecked(&mut self, frame: EncodedFrame) -> io::Result<()> {
        self.write(&frame, self.entry_for(&frame))
    }

    fn entry_for(&self, frame: &EncodedFrame) -> IndexEntry {
        IndexEntry {
            kind: frame.kind,
            label: frame.label.clone(),
            body_offset: self.length + (FRAME_HEAD_LENGTH + frame.label.len()) as u64,
            body_length: frame.body.len() as u64,
        }
    }

    fn check(&mut self, entry: &IndexEntry) -> Result<(), Error> {
        self.index_bytes += size_of::<rkyv::Archived<IndexEntry>>() + entry.label.len();
        limits::check(self.index_bytes, limits::ARCHIVE_BYTES, "bytes in the index")?;
        limits::check(self.index.len() + 1, limits::FRAMES, "frames")?;
        self.catalogue.add(entry)
    }

    fn write(&mut self, frame: &EncodedFrame, entry: IndexEntry) -> io::Result<()> {
        // A device keeps nothing, and may not seek.
        if frame.kind == kind::LATE_START && self.file.metadata()?.is_file() {
            self.file.write_all_at(&FORMAT_VERSION.to_le_bytes(), MAGIC.len() as u64)?;
        }
        self.file.write_all(&[&frame.head()[..], &frame.label].concat())?;
        self.file.write_all(&frame.body)?;
        self.length = entry.body_offset + entry.body_length;
        self.index.push(entry);
        Ok(())
    }

    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.length
    }

    /// Writes the index and the trailer.
    pub fn finish(mut self) -> io::Result<File> {
        if !self.index.iter().any(|entry| entry.kind == kind::RUN_START) {
            return Err(Error::damaged("it holds no run").into_refusal());
        }
        let offset = self.length;
        self.append_unchecked(EncodedFrame::labelled(kind::INDEX, &self.index)?)?;
        self.file.write_all(&[offset.to_le_bytes(), MAGIC].concat())?;
        Ok(self.file)
    }
}
