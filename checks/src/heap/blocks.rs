//! The blocks of the heap, and the *tag* by which a pointer says which of them it came from.
//!
//! A recording has the heap as it was, with no gaps between blocks and with freed ones handed out again.
//! So an address cannot say whether an access is right, and only the pointer's origin can.
//!
//! A tag is a block's index in its low half, and a scrambled serial number in its high half. Tags are
//! added and subtracted as their values are, so `new + (p - old)` has the tag of `new`. A sum that means
//! nothing is the tag of no block.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_trace_format::Address;

use crate::Moment;
use crate::code_map::CodeOwner;

/// A freed block is remembered until this many more have been freed.
pub const REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Block {
    pub start: u64,
    pub size: u64,
    pub allocated: Moment,
    pub freed: Option<Moment>,
    /// It was freed by being moved to a larger or a smaller one.
    pub was_moved: bool,
    pub allocator: CodeOwner,
    /// The instruction of the program's own that led to its allocation.
    pub site: Address,
}

/// The part of a block that every access looks at.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub tag: u64,
    pub start: u64,
    /// 0 once it is freed.
    pub usable: u64,
}

#[derive(Default)]
pub struct Blocks {
    bounds: Vec<Bounds>,
    blocks: Vec<Block>,
    live: FxHashMap<u64, u32>,
    freed: VecDeque<u32>,
    serial: u64,
    /// The lowest address that a block has had.
    lowest: Option<u64>,
}

impl Blocks {
    /// By the low half of each block's tag.
    pub fn bounds(&self) -> &[Bounds] {
        &self.bounds
    }

    /// False only if the tag is a block's, and the access is not within that block.
    #[inline(always)]
    pub fn allows(&self, tag: u64, address: u64, size: u64) -> bool {
        self.bounds.get(tag as u32 as usize).is_none_or(|bounds| {
            let offset = address.wrapping_sub(bounds.start);
            bounds.tag != tag || offset < bounds.usable && size <= bounds.usable - offset
        })
    }

    /// The distance between two pointers keeps the tag of one if the other has lost its own. As an index into a
    /// local or a global array, it gives an address that is far from the block, or below the heap.
    pub fn could_reach(&self, block: &Block, address: u64) -> bool {
        const FARTHEST: u64 = 1 << 32;
        const BELOW_FIRST: u64 = 256;
        address.abs_diff(block.start) < FARTHEST.saturating_add(block.size)
            && self.lowest.is_some_and(|lowest| address.saturating_add(BELOW_FIRST) >= lowest)
    }

    pub fn tagged(&self, tag: u64) -> Option<&Block> {
        let index = tag as u32 as usize;
        self.bounds.get(index).filter(|bounds| bounds.tag == tag).map(|_| &self.blocks[index])
    }

    /// The tag of the live block that starts at an address.
    pub fn starting_at(&self, address: u64) -> Option<u64> {
        self.live.get(&address).map(|&index| self.bounds[index as usize].tag)
    }

    /// The block that was last freed at an address, if it is remembered.
    pub fn freed_at(&self, address: u64) -> Option<&Block> {
        self.freed
            .iter()
            .rev()
            .map(|&index| &self.blocks[index as usize])
            .find(|block| block.start == address)
    }

    pub fn live(&self) -> impl Iterator<Item = &Block> {
        self.live.values().map(|&index| &self.blocks[index as usize])
    }

    /// Returns its tag.
    pub fn add(&mut self, block: Block) -> u64 {
        let reused = (self.freed.len() > REMEMBERED).then(|| self.freed.pop_front()).flatten();
        let index = reused.unwrap_or(self.blocks.len() as u32);
        self.serial += 1;
        self.lowest = Some(self.lowest.map_or(block.start, |lowest| lowest.min(block.start)));
        let mixed = self.serial.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let scrambled = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bounds = Bounds {
            tag: (scrambled | 1 << 32) & !0xffff_ffff | u64::from(index),
            start: block.start,
            usable: block.size,
        };
        match reused {
            Some(_) => (self.bounds[index as usize], self.blocks[index as usize]) = (bounds, block),
            None => {
                self.bounds.push(bounds);
                self.blocks.push(block);
            }
        }
        // A function that is not known has freed the one that was there, so nothing can be said of it.
        if let Some(lost) = self.live.insert(block.start, index) {
            self.bounds[lost as usize].tag = !u64::from(lost);
            self.blocks[lost as usize].start = 0;
            self.freed.push_back(lost);
        }
        bounds.tag
    }

    pub fn resize(&mut self, tag: u64, size: u64) {
        let index = tag as u32 as usize;
        (self.bounds[index].usable, self.blocks[index].size) = (size, size);
    }

    pub fn free(&mut self, tag: u64, moment: Moment, was_moved: bool) {
        let (index, block) = (tag as u32, &mut self.blocks[tag as u32 as usize]);
        (block.freed, block.was_moved, self.bounds[index as usize].usable) =
            (Some(moment), was_moved, 0);
        self.live.remove(&block.start);
        self.freed.push_back(index);
    }
}
