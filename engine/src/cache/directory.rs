//! What the cache knows of each guest address: a hash table made of [`MappedTable`]s.

use ttd_trace_format::Address;

use super::table::MappedTable;
use crate::translate::TranslationVariant;

pub(super) const NO_LINK: u32 = u32::MAX;

/// A slot is 0, or else an entry's index plus one, below some bits of its hash.
const INDEX_BITS: u32 = 24;
const INDEX_MASK: u32 = (1 << INDEX_BITS) - 1;
const FIRST_SLOTS: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(super) struct DirectoryEntry {
    pub pc: Address,
    pub variant: TranslationVariant,
    /// 0 if there is none, as for `stub` and `pad`.
    pub translation: u32,
    pub stub: u32,
    /// The code of a landing pad with a short id, which another image can give its own.
    pub pad: u32,
    pub first_link: u32,
    /// The translation overwrote a jump to itself, so the code before it runs straight in.
    pub fused: bool,
}

pub(super) struct Directory {
    pub slots: MappedTable<u32>,
    pub entries: MappedTable<DirectoryEntry>,
}

/// The first slot to try, before it is cut to size, and the slot's upper bits.
#[inline]
fn hash(pc: Address) -> (usize, u32) {
    let mixed = pc.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed >> 38) as usize, (mixed >> 6) as u32 & !INDEX_MASK)
}

impl Directory {
    pub fn new() -> Self {
        Self { slots: MappedTable::zeros(FIRST_SLOTS), entries: MappedTable::new() }
    }

    pub fn clear(&mut self) {
        self.slots = MappedTable::zeros(FIRST_SLOTS);
        self.entries.clear();
    }

    /// Whether one more translation is sure to fit.
    pub fn has_room(&self) -> bool {
        self.entries.len() < INDEX_MASK as usize / 2
    }

    /// The entry's index, or else the slot that it would take.
    #[inline]
    fn search(&self, pc: Address, variant: TranslationVariant) -> Result<usize, usize> {
        let (mut at, tag) = hash(pc);
        loop {
            at &= self.slots.len() - 1;
            let slot = self.slots[at];
            if slot == 0 {
                return Err(at);
            }
            let index = (slot & INDEX_MASK) as usize - 1;
            if slot & !INDEX_MASK == tag
                && (self.entries[index].pc, self.entries[index].variant) == (pc, variant)
            {
                return Ok(index);
            }
            at += 1;
        }
    }

    #[inline]
    pub fn get(&self, pc: Address, variant: TranslationVariant) -> Option<&DirectoryEntry> {
        self.search(pc, variant).ok().map(|index| &self.entries[index])
    }

    /// The index of an entry, which is made if there is none.
    #[inline]
    pub fn place(&mut self, pc: Address, variant: TranslationVariant) -> usize {
        self.search(pc, variant).unwrap_or_else(|at| {
            let (translation, stub, pad, fused) = Default::default();
            let entry =
                DirectoryEntry { pc, variant, translation, stub, pad, first_link: NO_LINK, fused };
            let index = self.entries.push(entry);
            self.slots[at] = hash(pc).1 | (index + 1);
            if 2 * self.entries.len() > self.slots.len() {
                self.grow();
            }
            index as usize
        })
    }

    #[cold]
    fn grow(&mut self) {
        self.slots = MappedTable::zeros(4 * self.slots.len());
        let mask = self.slots.len() - 1;
        for (number, entry) in (1..).zip(self.entries.iter()) {
            let (mut at, tag) = hash(entry.pc);
            while self.slots[at & mask] != 0 {
                at += 1;
            }
            self.slots[at & mask] = tag | number;
        }
    }
}
