//! Appends frames to a trace file. Every frame goes straight to the file, so whatever happens to
//! the writer, all the frames before the last are whole.

use std::fs::File;
use std::io::{self, Write};

use crate::frame::{FORMAT_VERSION, Frame, HEADER_LENGTH, IndexEntry, MAGIC, kind};

pub struct Writer {
    file: File,
    length: u64,
    index: Vec<IndexEntry>,
}

impl Writer {
    /// Starts a trace in an empty file.
    pub fn new(mut file: File) -> io::Result<Self> {
        file.write_all(&[&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat())?;
        Ok(Self { file, length: HEADER_LENGTH as u64, index: Vec::new() })
    }

    /// After an error the file ends in a broken frame, and nothing more may be appended.
    pub fn append(&mut self, frame: Frame) -> io::Result<()> {
        let mut head = frame.head();
        head.extend_from_slice(&frame.label);
        self.file.write_all(&head)?;
        self.file.write_all(&frame.body)?;
        let body_offset = self.length + head.len() as u64;
        let body_length = frame.body.len() as u64;
        self.length = body_offset + body_length;
        self.index.push(IndexEntry {
            kind: frame.kind,
            label: frame.label,
            body_offset,
            body_length,
        });
        Ok(())
    }

    /// The bytes written so far.
    pub fn size(&self) -> u64 {
        self.length
    }

    /// Writes the index and the trailer.
    pub fn finish(mut self) -> io::Result<File> {
        let offset = self.length;
        self.append(Frame::labelled(kind::INDEX, &self.index)?)?;
        self.file.write_all(&[offset.to_le_bytes(), MAGIC].concat())?;
        Ok(self.file)
    }
}
