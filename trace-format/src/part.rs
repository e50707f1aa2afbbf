//! The large, compressed pieces of a frame's body.

use std::borrow::Cow;
use std::cell::RefCell;
use std::io::{self, Read};

use rkyv::{Archive, Deserialize, Serialize};

use crate::Error;
use crate::frame::{IndexEntry, has_hash, hash};
use crate::limits::PartLimit;

/// Where a part lies within its frame's body.
#[derive(Clone, Copy, Debug, PartialEq, Archive, Serialize, Deserialize)]
pub(crate) struct FramePart {
    pub offset: u64,
    pub stored_length: u64,
    pub length: u64,
    /// One zstd frame, if set, and perhaps a skippable one for padding.
    pub compressed: bool,
    /// Of the stored bytes.
    pub hash: u64,
}

/// How much of a large part is dealt with at a time.
pub(crate) const PIECE: usize = 128 << 10;

fn undecodable(name: &dyn Fn() -> String) -> Error {
    Error::damaged(format!("{} cannot be decompressed", name()))
}

fn pad(packed: &mut Vec<u8>, length: u64) {
    const SKIPPABLE_FRAME: u32 = 0x184d_2a50;
    if let missing @ 1.. = length.saturating_sub(packed.len() as u64) {
        packed.extend([SKIPPABLE_FRAME, missing as u32].map(u32::to_le_bytes).as_flattened());
        packed.resize(packed.len() + missing as usize, 0);
    }
}

impl FramePart {
    pub fn store(
        bytes: &[u8],
        level: i32,
        limit: PartLimit,
        body: &mut Vec<u8>,
    ) -> io::Result<Self> {
        thread_local!(static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default());
        let mut packed = COMPRESSOR.with_borrow_mut(|compressor| {
            compressor.set_compression_level(level)?;
            compressor.compress(bytes)
        })?;
        pad(&mut packed, limit.least_stored(bytes.len() as u64));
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

    /// As [`Self::store`], for the `length` bytes that `fill` writes, which are never all in memory.
    /// Returns a body of that one part.
    pub fn store_stream(
        length: u64,
        level: i32,
        limit: PartLimit,
        fill: impl FnOnce(&mut dyn io::Write) -> io::Result<()>,
    ) -> io::Result<(Self, Vec<u8>)> {
        let mut encoder = zstd::Encoder::new(Vec::new(), level)?;
        encoder.set_pledged_src_size(Some(length))?;
        fill(&mut encoder)?;
        let mut body = encoder.finish()?;
        pad(&mut body, limit.least_stored(length));
        let (stored_length, hash) = (body.len() as u64, hash(&[&body]));
        Ok((Self { offset: 0, stored_length, length, compressed: true, hash }, body))
    }

    /// Makes `offset` count from the start of the file, once the lengths are known to be sound.
    pub fn locate(&mut self, frame: &IndexEntry, limit: PartLimit) -> Result<(), Error> {
        let damaged = |how: String| {
            Err(Error::damaged(format!("a part at byte {} {how}", frame.body_offset)))
        };
        let end = self.offset.checked_add(self.stored_length);
        if end.is_none_or(|end| end > frame.body_length) {
            return damaged("lies outside its frame".into());
        }
        if self.length > limit.length {
            return damaged(format!("is past the limit of {} MiB", limit.length >> 20));
        }
        if self.stored_length < limit.least_stored(self.length)
            || !self.compressed && self.length != self.stored_length
        {
            let (length, stored) = (self.length, self.stored_length);
            return damaged(format!(
                "claims {length} bytes from {stored}, which is past the limit"
            ));
        }
        self.offset += frame.body_offset;
        Ok(())
    }

    /// The bytes of a located part, as they are in the file. `name` is for the error message.
    pub fn stored<'a>(&self, file: &'a [u8], name: &dyn Fn() -> String) -> Result<&'a [u8], Error> {
        let rest = file.get(self.offset as usize..);
        match rest.and_then(|rest| rest.get(..self.stored_length as usize)) {
            Some(stored) if has_hash(&[stored], self.hash) => Ok(stored),
            Some(_) => Err(Error::damaged(format!("{} does not match its hash", name()))),
            None => Err(Error::damaged(format!("{} lies past the end of the file", name()))),
        }
    }

    pub fn load<'a>(
        &self,
        file: &'a [u8],
        name: &dyn Fn() -> String,
    ) -> Result<Cow<'a, [u8]>, Error> {
        let stored = self.stored(file, name)?;
        if !self.compressed {
            return Ok(Cow::Borrowed(stored));
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(self.length as usize).map_err(|_| {
            io::Error::new(io::ErrorKind::OutOfMemory, format!("no memory for {}", name()))
        })?;
        match zstd::bulk::Decompressor::new()?.decompress_to_buffer(stored, &mut bytes) {
            Ok(length) if length as u64 == self.length => Ok(Cow::Owned(bytes)),
            _ => Err(undecodable(name)),
        }
    }

    /// As [`Self::load`], piece by piece.
    pub fn write(
        &self,
        file: &[u8],
        name: &dyn Fn() -> String,
        to: &mut dyn io::Write,
    ) -> Result<(), Error> {
        let stored = self.stored(file, name)?;
        if !self.compressed {
            return Ok(to.write_all(stored)?);
        }
        let (mut decoder, mut left) = (zstd::Decoder::with_buffer(stored)?, self.length);
        let mut piece = vec![0; PIECE];
        loop {
            match decoder.read(&mut piece) {
                Ok(0) if left == 0 => return Ok(()),
                Ok(length @ 1..) if length as u64 <= left => {
                    to.write_all(&piece[..length])?;
                    left -= length as u64;
                }
                _ => return Err(undecodable(name)),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::limits::BLOB;

    fn frame_of(body: &[u8]) -> IndexEntry {
        IndexEntry { kind: 0, label: Vec::new(), body_offset: 0, body_length: body.len() as u64 }
    }

    #[test]
    fn what_compresses_too_well_is_padded_and_reads_back() {
        let (zeros, mut body) = (vec![0; 8 << 20], Vec::new());
        let mut part = FramePart::store(&zeros, 1, BLOB, &mut body).expect("it compresses");
        part.locate(&frame_of(&body), BLOB).expect("it is within the limit");
        assert!(part.load(&body, &String::new).is_ok_and(|bytes| *bytes == zeros));
    }

    #[test]
    fn a_stream_reads_back_in_pieces_unless_its_length_is_wrong() {
        for bytes in [vec![], vec![0; 8 << 20], (0..400_000).map(|at| (at % 251) as u8).collect()] {
            let stored =
                FramePart::store_stream(bytes.len() as u64, 1, BLOB, |to| to.write_all(&bytes));
            let (mut part, body) = stored.expect("it compresses");
            part.locate(&frame_of(&body), BLOB).expect("it is within the limit");
            let mut copy = Vec::new();
            part.write(&body, &String::new, &mut copy).expect("it is whole");
            assert!(copy == bytes && part.load(&body, &String::new).is_ok_and(|it| *it == bytes));
            for length in [part.length + 1, part.length.wrapping_sub(1)] {
                assert!(
                    FramePart { length, ..part }.write(&body, &String::new, &mut copy).is_err()
                );
            }
        }
    }

    #[test]
    fn a_bomb_is_refused_before_it_is_unpacked() {
        let (lax, mut body) = (PartLimit { allowance: u64::MAX, ..BLOB }, Vec::new());
        let mut part =
            FramePart::store(&vec![0; 8 << 20], 1, lax, &mut body).expect("it compresses");
        let refusal = part.locate(&frame_of(&body), BLOB).expect_err("it is past the limit");
        assert!(refusal.to_string().contains("claims 8388608 bytes"), "{refusal}");
    }
}
