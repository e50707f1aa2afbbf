//! What a run left in one file or stream, as pieces that point into its spool.

use std::io;
use std::ops::Range;

use rangemap::RangeMap;
use ttd_trace_format::Position;

use super::files::WrittenFileIndex;
use super::spool::Spool;

/// The bytes that are compared at first, and the most that this grows to.
const CHUNKS: Range<u64> = 256..1 << 20;

/// An offset in the contents and a `shift`, wrapping, make an offset in the source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentsPiece {
    Spooled {
        shift: u64,
    },
    Zeros {
        by: Position,
    },
    /// The kernel copied it, from a file as it was before the run, or else from a pipe or a socket.
    /// `version` is that file's, if the run asked for it.
    Copied {
        from: Option<WrittenFileIndex>,
        version: Option<u64>,
        shift: u64,
        by: Position,
    },
    /// The file is as it was before the run.
    Untouched,
    PastEnd,
}

impl ContentsPiece {
    /// The same bytes, once they have moved `distance` further on.
    fn moved(mut self, distance: u64) -> Self {
        if let Self::Spooled { shift } | Self::Copied { shift, .. } = &mut self {
            *shift = shift.wrapping_sub(distance);
        }
        self
    }

    pub fn is_known(self) -> bool {
        matches!(self, Self::Spooled { .. } | Self::Zeros { .. })
    }
}

#[derive(Clone, Default)]
pub struct FileContents {
    pieces: RangeMap<u64, ContentsPiece>,
    /// Known once it has been created or truncated. With what last set it, if anything did.
    length: Option<(u64, Option<Position>)>,
}

/// Where two contents stop being equal, by side.
pub enum Mismatch {
    Differs([u64; 2]),
    /// The bytes of at least one are not known, for this many.
    Unknown([u64; 2], u64),
}

impl FileContents {
    pub fn empty() -> Self {
        Self { pieces: RangeMap::new(), length: Some((0, None)) }
    }

    pub fn length(&self) -> Option<u64> {
        self.length.map(|(length, _)| length)
    }

    pub fn truncated_by(&self) -> Option<Position> {
        self.length?.1
    }

    /// The piece at an offset, and where it ends.
    pub fn piece_at(&self, offset: u64) -> (ContentsPiece, u64) {
        let end = self.length().unwrap_or(u64::MAX);
        match self.pieces.overlapping(offset..u64::MAX).next() {
            _ if offset >= end => (ContentsPiece::PastEnd, u64::MAX),
            Some((range, piece)) if range.start <= offset => (*piece, range.end),
            next => (ContentsPiece::Untouched, next.map_or(end, |(range, _)| range.start)),
        }
    }

    pub fn pieces_in(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Range<u64>, ContentsPiece)> {
        let mut at = range.start;
        std::iter::from_fn(move || {
            let (piece, end) = (at < range.end).then(|| self.piece_at(at))?;
            Some((std::mem::replace(&mut at, end)..end.min(range.end), piece))
        })
    }

    /// Leaves the length as it is, so what lies past the end is lost.
    pub fn overwrite(&mut self, range: Range<u64>, piece: ContentsPiece) {
        let range = range.start..range.end.min(self.length().unwrap_or(u64::MAX));
        if !range.is_empty() {
            self.pieces.insert(range, piece);
        }
    }

    pub fn extend_to(&mut self, end: u64, by: Position) {
        if let Some((length, _)) = self.length.as_mut().filter(|(length, _)| *length < end) {
            self.pieces.insert(std::mem::replace(length, end)..end, ContentsPiece::Zeros { by });
        }
    }

    /// `piece` is as it would be at offset 0.
    pub fn write(&mut self, offset: u64, length: u64, piece: ContentsPiece, by: Position) {
        if length > 0 {
            let end = offset.saturating_add(length);
            self.extend_to(end, by);
            self.overwrite(offset..end, piece.moved(offset));
        }
    }

    /// Adds some known bytes of other contents at the end.
    pub fn append_from(&mut self, other: &Self, range: Range<u64>) {
        for (part, piece) in other.pieces_in(range) {
            let (end, piece) = (self.length().unwrap_or(0), Self::rebased(piece, part.start));
            self.write(end, part.end - part.start, piece, Position::default());
        }
    }

    /// What [`Self::write`] takes for the piece that begins at an offset.
    pub fn rebased(piece: ContentsPiece, offset: u64) -> ContentsPiece {
        piece.moved(offset.wrapping_neg())
    }

    pub fn truncate(&mut self, length: u64, by: Position) {
        self.extend_to(length, by);
        if length < u64::MAX {
            self.pieces.remove(length..u64::MAX);
        }
        self.length = Some((length, Some(by)));
    }

    /// With zeros for what is not known.
    pub fn read(&self, spool: &Spool, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        for (part, piece) in self.pieces_in(range.clone()) {
            if let ContentsPiece::Spooled { shift } = piece {
                let [start, end] = [part.start, part.end].map(|at| (at - range.start) as usize);
                spool.read(part.start.wrapping_add(shift), &mut bytes[start..end])?;
            }
        }
        Ok(bytes)
    }

    /// The known bytes from `start` on, at most `most` of them.
    pub fn read_known(&self, spool: &Spool, start: u64, most: u64) -> io::Result<Vec<u8>> {
        let pieces = self.pieces_in(start..start.saturating_add(most));
        let last = pieces.take_while(|(_, piece)| piece.is_known()).last();
        self.read(spool, start..last.map_or(start, |(range, _)| range.end))
    }

    /// The known bytes just before `end`, at most `most` of them.
    pub fn read_known_before(&self, spool: &Spool, end: u64, most: u64) -> io::Result<Vec<u8>> {
        let first = end.saturating_sub(most);
        let last_gap = self.pieces_in(first..end).filter(|(_, piece)| !piece.is_known()).last();
        self.read(spool, last_gap.map_or(first, |(range, _)| range.end)..end)
    }
}

/// Goes through two contents in step, from an offset in each.
pub fn next_mismatch(
    contents: [&FileContents; 2],
    spools: [&Spool; 2],
    mut at: [u64; 2],
) -> io::Result<Option<Mismatch>> {
    let mut chunk = CHUNKS.start;
    loop {
        let [(ours, our_end), (theirs, their_end)] = [0, 1].map(|it| contents[it].piece_at(at[it]));
        let mut length = (our_end - at[0]).min(their_end - at[1]);
        let source = |piece: ContentsPiece, at| match FileContents::rebased(piece, at) {
            ContentsPiece::Copied { version, shift, .. } => Some((version?, shift)),
            _ => None,
        };
        match (ours, theirs) {
            (ContentsPiece::PastEnd, ContentsPiece::PastEnd) => return Ok(None),
            (ContentsPiece::Untouched, ContentsPiece::Untouched)
                if [our_end, their_end] == [u64::MAX; 2] =>
            {
                return Ok(None);
            }
            (ContentsPiece::Untouched, ContentsPiece::Untouched)
            | (ContentsPiece::Zeros { .. }, ContentsPiece::Zeros { .. }) => {}
            (ContentsPiece::Untouched | ContentsPiece::PastEnd, _)
            | (_, ContentsPiece::Untouched | ContentsPiece::PastEnd) => {
                return Ok(Some(Mismatch::Differs(at)));
            }
            (ContentsPiece::Copied { .. }, _) | (_, ContentsPiece::Copied { .. }) => {
                if source(ours, at[0]).is_none_or(|ours| Some(ours) != source(theirs, at[1])) {
                    return Ok(Some(Mismatch::Unknown(at, length)));
                }
            }
            _ => {
                (length, chunk) = (length.min(chunk), CHUNKS.end.min(2 * chunk));
                let read = |it: usize| contents[it].read(spools[it], at[it]..at[it] + length);
                let (ours, theirs) = (read(0)?, read(1)?);
                if ours != theirs {
                    let equal = ours.iter().zip(&theirs).take_while(|(a, b)| a == b).count();
                    return Ok(Some(Mismatch::Differs(at.map(|at| at + equal as u64))));
                }
            }
        }
        at = at.map(|at| at + length);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Random writes and truncations, made to contents and to a plain vector alike.
    fn written(random: &mut fastrand::Rng, spool: &mut Spool) -> (FileContents, Vec<u8>) {
        let (mut contents, mut plain, by) =
            (FileContents::empty(), Vec::new(), Position::default());
        for _ in 0..random.usize(..6) {
            let (offset, length) = (random.usize(..12), random.usize(..8));
            if random.u8(..4) == 0 {
                contents.truncate(offset as u64, by);
                plain.resize(offset, 0);
            } else if length > 0 {
                let bytes = Vec::from_iter((0..length).map(|_| random.u8(..8) / 7));
                let shift = spool.add(&bytes).unwrap();
                contents.write(offset as u64, length as u64, ContentsPiece::Spooled { shift }, by);
                plain.resize(plain.len().max(offset + length), 0);
                plain[offset..][..length].copy_from_slice(&bytes);
            }
        }
        (contents, plain)
    }

    #[test]
    fn the_first_mismatch_is_that_of_the_plain_bytes() {
        let (mut random, mut spool) = (fastrand::Rng::with_seed(1), Spool::default());
        spool.add(&vec![9; (4 << 20) - 9000]).unwrap();
        for _ in 0..5000 {
            let [(ours, a), (theirs, b)] = [(); 2].map(|()| written(&mut random, &mut spool));
            assert_eq!(ours.read_known(&spool, 0, 99).unwrap(), a);
            let expected = (0..a.len().max(b.len())).find(|&at| a.get(at) != b.get(at));
            let found = next_mismatch([&ours, &theirs], [&spool; 2], [0; 2]).unwrap();
            let found = found.map(|mismatch| match mismatch {
                Mismatch::Differs(at) => at[0] as usize,
                Mismatch::Unknown(..) => panic!("every byte is known"),
            });
            assert_eq!(found, expected, "{a:?} {b:?}");
        }
    }
}
