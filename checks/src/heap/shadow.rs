//! What is known of each word of memory, beside its value.

use std::cell::Cell;

use rustc_hash::FxHashMap;

pub const PIECE_BITS: u32 = 16;
const PIECE_WORDS: usize = 1 << (PIECE_BITS - 3);
pub const CACHED_PIECES: usize = 1024;

/// That of eight bytes, in memory or in a register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Shadow {
    /// A bit for each of the value's that comes from memory which was never written.
    pub unwritten: u64,
    /// The [`tag`](super::blocks) of the block that it points into, or 0.
    pub tag: u64,
}

impl Shadow {
    pub const PLAIN: Self = Self { unwritten: 0, tag: 0 };
    pub const UNWRITTEN: Self = Self { unwritten: u64::MAX, tag: 0 };
}

/// The bits of a value of up to eight bytes.
#[inline(always)]
pub fn mask(size: u8) -> u64 {
    u64::MAX >> (64 - 8 * u32::from(size))
}

/// The unwritten bits of each word, laid out as memory is, and then the tags.
type Piece = [[Cell<u64>; PIECE_WORDS]; 2];

/// One word's place in the shadow.
#[derive(Clone, Copy)]
pub struct Word(&'static Piece, usize);

impl Word {
    #[inline(always)]
    pub fn get(self) -> Shadow {
        Shadow { unwritten: self.0[0][self.1].get(), tag: self.0[1][self.1].get() }
    }

    /// A page of the shadow that is never changed takes no room.
    #[inline(always)]
    pub fn set(self, shadow: Shadow) {
        for (half, value) in self.0.iter().zip([shadow.unwritten, shadow.tag]) {
            if half[self.1].get() != value {
                half[self.1].set(value);
            }
        }
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct CachedPiece {
    number: u64,
    piece: &'static Piece,
}

/// All memory is plain until it is said not to be.
pub struct ShadowMemory {
    pub cache: Box<[CachedPiece; CACHED_PIECES]>,
    pieces: FxHashMap<u64, &'static Piece>,
}

/// It lasts as long as the worker, which ends with its job.
fn new_piece() -> &'static Piece {
    let words = Cell::from_mut(vec![0_u64; 2 * PIECE_WORDS].leak()).as_slice_of_cells();
    words.as_chunks().0.try_into().unwrap_or_else(|_| unreachable!("it has that many words"))
}

impl Default for ShadowMemory {
    fn default() -> Self {
        Self {
            cache: Box::new([CachedPiece { number: u64::MAX, piece: new_piece() }; CACHED_PIECES]),
            pieces: FxHashMap::default(),
        }
    }
}

impl ShadowMemory {
    #[inline(always)]
    fn piece(&mut self, address: u64) -> &'static Piece {
        let number = address >> PIECE_BITS;
        match self.cache[number as usize % CACHED_PIECES] {
            cached if cached.number == number => cached.piece,
            _ => self.find_piece(number),
        }
    }

    #[cold]
    fn find_piece(&mut self, number: u64) -> &'static Piece {
        let piece = *self.pieces.entry(number).or_insert_with(new_piece);
        self.cache[number as usize % CACHED_PIECES] = CachedPiece { number, piece };
        piece
    }

    /// The aligned word that holds an address.
    #[inline(always)]
    pub fn word(&mut self, address: u64) -> Word {
        Word(self.piece(address), (address >> 3) as usize % PIECE_WORDS)
    }

    /// Only a whole aligned word has a tag.
    #[inline(always)]
    pub fn load(&mut self, address: u64, size: u8) -> Shadow {
        let (first, offset) = (self.word(address).get(), address as u32 % 8);
        let mut unwritten = first.unwritten >> (8 * offset);
        if offset + u32::from(size) > 8 {
            unwritten |= self.word(address.wrapping_add(8)).get().unwritten << (64 - 8 * offset);
        }
        Shadow {
            unwritten: unwritten & mask(size),
            tag: if size == 8 && offset == 0 { first.tag } else { 0 },
        }
    }

    #[inline(always)]
    pub fn store(&mut self, address: u64, size: u8, shadow: Shadow) {
        let (word, offset) = (self.word(address), address as u32 % 8);
        let (mask, unwritten) = (mask(size), shadow.unwritten & mask(size));
        let tag = if size == 8 && offset == 0 { shadow.tag } else { 0 };
        word.set(Shadow {
            unwritten: word.get().unwritten & !(mask << (8 * offset)) | unwritten << (8 * offset),
            tag,
        });
        if offset + u32::from(size) > 8 {
            let (next, shift) = (self.word(address.wrapping_add(8)), 64 - 8 * offset);
            next.set(Shadow {
                unwritten: next.get().unwritten & !(mask >> shift) | unwritten >> shift,
                tag: 0,
            });
        }
    }

    /// Gives every word of a range the same shadow.
    pub fn fill(&mut self, start: u64, length: u64, shadow: Shadow) {
        let end = start.saturating_add(length);
        let head = (start.wrapping_neg() % 8).min(length);
        if head > 0 {
            self.store(start, head as u8, shadow);
        }
        let mut at = start.saturating_add(head);
        while end - at >= 8 {
            let first = (at >> 3) as usize % PIECE_WORDS;
            let count = (PIECE_WORDS - first).min(((end - at) / 8) as usize);
            if shadow != Shadow::PLAIN
                || count < PIECE_WORDS / 8
                || self.pieces.contains_key(&(at >> PIECE_BITS))
            {
                let piece = self.piece(at);
                (first..first + count).for_each(|index| Word(piece, index).set(shadow));
            }
            at += 8 * count as u64;
        }
        if at < end {
            self.store(at, (end - at) as u8, shadow);
        }
    }

    /// As [`Self::fill`] with plain memory, for a range that may be far larger than what has been used.
    pub fn forget(&mut self, start: u64, length: u64) {
        if length >> PIECE_BITS <= self.pieces.len() as u64 {
            return self.fill(start, length, Shadow::PLAIN);
        }
        for piece in self.used_ranges() {
            let (from, to) = (piece.start.max(start), piece.end.min(start.saturating_add(length)));
            self.fill(from, to.saturating_sub(from), Shadow::PLAIN);
        }
    }

    /// As `memmove` does.
    pub fn copy(&mut self, to: u64, from: u64, length: u64) {
        let head = (to.wrapping_neg() % 8).min(length);
        let parts = (length - head).div_ceil(8) + 1;
        let mut copy_part = |part: u64| {
            let start = if part == 0 { 0 } else { head + 8 * (part - 1) };
            let size = if part == 0 { head } else { (length - start).min(8) } as u8;
            if size > 0 {
                let shadow = self.load(from.wrapping_add(start), size);
                self.store(to.wrapping_add(start), size, shadow);
            }
        };
        match to.wrapping_sub(from) < length {
            true => (0..parts).rev().for_each(&mut copy_part),
            false => (0..parts).for_each(&mut copy_part),
        }
    }

    /// The offset of the first byte of a range of which no bit was written.
    pub fn first_unwritten(&mut self, start: u64, length: u64) -> Option<u64> {
        (0..length).step_by(8).find_map(|offset| {
            let unwritten =
                self.load(start.wrapping_add(offset), (length - offset).min(8) as u8).unwritten;
            let bytes = (unwritten != 0).then(|| unwritten.to_le_bytes())?;
            bytes.iter().position(|&byte| byte == 0xff).map(|byte| offset + byte as u64)
        })
    }

    /// The program has touched no memory outside these.
    pub fn used_ranges(&self) -> Vec<std::ops::Range<u64>> {
        self.pieces
            .keys()
            .map(|number| {
                number << PIECE_BITS..(number << PIECE_BITS).saturating_add(1 << PIECE_BITS)
            })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A byte for each byte, with none of the shortcuts.
    #[test]
    fn it_agrees_with_an_array_of_bytes_across_words_and_pieces() {
        const START: u64 = (1 << PIECE_BITS) - 100;
        let (mut memory, mut model, mut state) = (ShadowMemory::default(), [0_u8; 300], 1_u64);
        let mut below = |limit: u64| {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (state >> 33) % limit
        };
        for _ in 0..3000 {
            let (at, other, length) = (below(200), below(200), below(90));
            let range = at as usize..(at + length) as usize;
            match below(4) {
                0 => {
                    let (size, unwritten) = (1 + below(8) as usize, below(1 << 30) * 0x1_0000_0001);
                    memory.store(START + at, size as u8, Shadow { unwritten, tag: 0 });
                    model[at as usize..][..size].copy_from_slice(&unwritten.to_le_bytes()[..size]);
                }
                1 => {
                    (memory.fill(START + at, length, Shadow::UNWRITTEN), model[range].fill(0xff)).0
                }
                2 => (memory.forget(START + at, length), model[range].fill(0)).0,
                _ => {
                    (
                        memory.copy(START + other, START + at, length),
                        model.copy_within(range, other as usize),
                    )
                        .0
                }
            }
            assert_eq!(
                memory.load(START + other, 8).unwritten.to_le_bytes(),
                model[other as usize..][..8]
            );
            let first =
                model[other as usize..][..length as usize].iter().position(|&byte| byte == 0xff);
            assert_eq!(memory.first_unwritten(START + other, length), first.map(|it| it as u64));
        }
    }
}
