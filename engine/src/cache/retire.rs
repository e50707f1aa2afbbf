//! Takes translations out of use. Their code stays where it is until the cache is flushed.

use std::num::NonZeroU64;

use ttd_trace_format::{Address, Span};

use super::Cache;
use crate::layout::EngineMemory;
use crate::translate::{BLOCK_BYTES, TranslationVariant};

const JUMP: u8 = 0xe9;

impl Cache {
    /// Retires the blocks that overlap `span`, unless `keep` passes their source and its hash.
    /// False if the cache ran out of room for stubs, and must be flushed.
    pub fn retire(
        &mut self,
        region: &mut EngineMemory,
        span: Span,
        mut keep: impl FnMut(Span, Option<NonZeroU64>) -> bool,
    ) -> bool {
        self.order_blocks();
        let earliest = Address(span.start.0.saturating_sub(BLOCK_BYTES as u64));
        let near = self.by_address.range((earliest, 0)..=(span.end().max(earliest), u32::MAX));
        let is_retired = |&&(_, index): &&(Address, u32)| {
            let block = &self.blocks[index as usize];
            let source = self.source_of(block);
            source.overlaps(span) && !keep(source, block.hash)
        };
        let retired: Vec<u32> = near.filter(is_retired).map(|&(_, index)| index).collect();
        self.retire_blocks(region, &retired)
    }

    fn order_blocks(&mut self) {
        let (blocks, entries) = (&self.blocks, &self.directory.entries);
        let all = blocks.len() as u32;
        let new = (std::mem::replace(&mut self.ordered, all)..all)
            .filter(|&index| blocks[index as usize].live)
            .map(|index| (entries[blocks[index as usize].entry as usize].pc, index));
        match self.by_address.is_empty() {
            true => self.by_address = new.collect(),
            false => self.by_address.extend(new),
        }
    }

    /// Each must be live. Returns as [`Self::retire`] does.
    pub(super) fn retire_blocks(&mut self, region: &mut EngineMemory, retired: &[u32]) -> bool {
        for &block in retired {
            self.blocks[block as usize].live = false;
        }
        for &block in retired {
            if !self.stubs.make_room() {
                return false;
            }
            let index = self.blocks[block as usize].entry as usize;
            let entry = &mut self.directory.entries[index];
            self.by_address.remove(&(entry.pc, block));
            if std::mem::take(&mut entry.fused) {
                region.put(entry.translation, &[JUMP]);
            }
            entry.translation = 0;
            if entry.variant == TranslationVariant::Normal {
                let stub = self.stub(region, index);
                self.repoint(region, index, stub, None);
            }
            self.last_jump = None;
        }
        true
    }
}
