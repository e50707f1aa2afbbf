//! The bytes of a history file: a header, then frames that are only ever appended.
//!
//! A frame's check covers its own offset, so a history that is stored as a file inside another is
//! never taken for a part of it.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use crate::tree::Digest;

pub const MAGIC: &[u8; 12] = b"ttd history\n";
/// The version of the file format that this release writes. It reads all up to this one.
pub const FORMAT: u32 = 2;
pub const FILE_HEADER: u64 = 16;
/// The most that one frame holds, which bounds what a stranger's file can make a reader allocate.
pub const LARGEST: u64 = 256 << 20;

const CHECKED: usize = 41;
const HEADER: usize = CHECKED + 8;

pub fn file_header() -> Vec<u8> {
    [&MAGIC[..], &FORMAT.to_le_bytes()].concat()
}

#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
pub enum StoreFrameKind {
    Blob = b'B',
    Record = b'R',
}

#[derive(Clone, Copy)]
pub struct StoreFrame {
    pub kind: StoreFrameKind,
    /// Of the content before compression, as is the length.
    pub digest: Digest,
    pub length: u32,
    pub packed_length: u32,
    pub offset: u64,
}

impl StoreFrame {
    pub fn end(&self) -> u64 {
        self.offset + HEADER as u64 + u64::from(self.packed_length)
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = vec![self.kind as u8];
        header.extend(self.packed_length.to_le_bytes());
        header.extend(self.length.to_le_bytes());
        header.extend(self.digest.0);
        header.extend(check(self.offset, &header));
        header
    }

    fn parse(offset: u64, header: &[u8; HEADER]) -> Option<Self> {
        let kind = [StoreFrameKind::Blob, StoreFrameKind::Record]
            .into_iter()
            .find(|&kind| kind as u8 == header[0])?;
        let (checked, sum) = header.split_at(CHECKED);
        (check(offset, checked) == sum).then_some(Self {
            kind,
            packed_length: u32::from_le_bytes(*checked[1..].first_chunk()?),
            length: u32::from_le_bytes(*checked[5..].first_chunk()?),
            digest: Digest(*checked.last_chunk()?),
            offset,
        })
    }

    pub fn packed(&self, file: &File) -> io::Result<Vec<u8>> {
        let mut packed = vec![0; self.packed_length as usize];
        file.read_exact_at(&mut packed, self.offset + HEADER as u64)?;
        Ok(packed)
    }

    /// `None` if it is damaged.
    pub fn content(&self, file: &File) -> io::Result<Option<Vec<u8>>> {
        if u64::from(self.length) > LARGEST {
            return Ok(None);
        }
        let content = zstd::bulk::decompress(&self.packed(file)?, self.length as usize).ok();
        Ok(content.filter(|content| Digest::of(content) == self.digest))
    }
}

fn check(offset: u64, checked: &[u8]) -> [u8; 8] {
    let mut sum = [0; 8];
    let hash = blake3::Hasher::new().update(&offset.to_le_bytes()).update(checked).finalize();
    sum.copy_from_slice(&hash.as_bytes()[..8]);
    sum
}

/// The whole frames from `offset` on. What is not a frame is stepped over, which leaves a gap
/// between two of them. An unfinished frame at the end is being written, or its writer was killed.
pub fn scan(file: &File, mut offset: u64) -> io::Result<Vec<StoreFrame>> {
    let size = file.metadata()?.len();
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(offset))?;
    let mut frames = Vec::new();
    let mut header = [0; HEADER];
    while offset + HEADER as u64 <= size {
        match reader.read_exact(&mut header) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => break,
            result => result?,
        }
        match StoreFrame::parse(offset, &header) {
            Some(frame) if frame.end() > size => break,
            Some(frame) => {
                reader.seek_relative(frame.packed_length.into())?;
                offset = frame.end();
                frames.push(frame);
            }
            None => {
                reader.seek_relative(1 - HEADER as i64)?;
                offset += 1;
            }
        }
    }
    Ok(frames)
}
