//! The calls of an allocator, which make and end blocks.

use ttd_engine::{memory, reg};
use ttd_replayer::machine::Machine;
use ttd_trace_format::{Address, Backing, Role};

use super::HeapChecker;
use super::blocks::Block;
use super::error::{HeapError, Use, Wrong};
use super::shadow::Shadow;
use crate::code_map::CodeOwner;
use crate::follow::{Call, Now, Treatment};
use crate::routines::{AllocatorCall, Contents};

/// jemalloc's `MALLOCX_ZERO`.
const ZERO_FLAG: u64 = 0x40;

fn wanted_size(call: &Call<'_>, size: u8, count: Option<u8>) -> u64 {
    call.arguments[usize::from(size)]
        .saturating_mul(count.map_or(1, |count| call.arguments[usize::from(count)]))
}

/// What a call has just allocated or resized. Its start is 0 if the call failed.
pub fn new_block(what: AllocatorCall, call: &Call<'_>, result: u64, now: &Now) -> Option<Block> {
    let (start, size) = match what {
        AllocatorCall::Allocate { size, count, .. } | AllocatorCall::Resize { size, count, .. } => {
            (result, wanted_size(call, size, count))
        }
        AllocatorCall::AllocateInto if result as u32 == 0 => {
            (memory::read_word(Address(call.arguments[0])).unwrap_or(0), call.arguments[2])
        }
        _ => return None,
    };
    let (allocated, allocator, site) = (call.moment, call.caller, now.own_pc);
    Some(Block { start, size, allocated, freed: None, was_moved: false, allocator, site })
}

fn new_bytes(call: &Call<'_>, contents: Contents) -> Shadow {
    match contents {
        Contents::Zeros => Shadow::PLAIN,
        Contents::ByFlags(flags) if call.arguments[usize::from(flags)] & ZERO_FLAG != 0 => {
            Shadow::PLAIN
        }
        _ => Shadow::UNWRITTEN,
    }
}

impl HeapChecker {
    pub(super) fn enter_allocator(
        &mut self,
        what: AllocatorCall,
        call: &Call<'_>,
        machine: &Machine,
        now: &Now,
    ) -> Treatment {
        let first = self.thread.lanes[reg::RDI];
        if what != AllocatorCall::Upkeep && first.unwritten & 0xff != 0 {
            self.report_use(Use::Argument(1), call.actor(now));
        }
        if matches!(what, AllocatorCall::Free | AllocatorCall::Resize { .. })
            && call.arguments[0] != 0
        {
            self.check_release(call, first.tag, machine, now);
        }
        // Another thread may be given the block before this call returns.
        if let Some(tag) =
            self.blocks.starting_at(call.arguments[0]).filter(|_| what == AllocatorCall::Free)
        {
            self.release(tag, call);
        }
        if let AllocatorCall::Resize { .. } = what {
            self.thread.resized = self.blocks.starting_at(call.arguments[0]);
        }
        if what == AllocatorCall::AllocateInto { Treatment::HideAndStop } else { Treatment::Hide }
    }

    fn check_release(&mut self, call: &Call<'_>, tag: u64, machine: &Machine, now: &Now) {
        let address = call.arguments[0];
        let (live, origin) = (self.blocks.starting_at(address), self.blocks.tagged(tag));
        let block = match (live, origin) {
            (_, Some(origin))
                if origin.freed.is_some() && (live.is_none() || origin.start == address) =>
            {
                Some(*origin)
            }
            (Some(_), _) => return,
            (None, Some(origin)) => Some(*origin),
            // When a thread ends, glibc gives `free` the blocks that it had kept for that thread.
            (None, None) if call.caller == CodeOwner::StandardLibrary => None,
            (None, None) => self.blocks.freed_at(address).copied(),
        };
        // Other memory may be a block that came from a function which is not known.
        let is_no_heap = || match machine.engine.space.mappings.at(Address(address)) {
            Some((span, mapping)) => {
                mapping.role == Role::Stack
                    || mapping.backing != Backing::Zeros
                    || span.contains(Address(call.stack_pointer))
            }
            None => true,
        };
        let error = HeapError::new(Wrong::Free { address }, block, call.actor(now));
        match block.is_some() || is_no_heap() {
            true => self.report(error),
            false => self.thread.doubtful_free = Some(error),
        }
    }

    fn release(&mut self, tag: u64, call: &Call<'_>) {
        if let Some(&Block { start, size, .. }) = self.blocks.tagged(tag) {
            self.blocks.free(tag, call.moment, false);
            // The allocator may put its own data there, or give the pages back.
            self.memory.forget(start, size);
        }
    }

    /// Returns the tag of the result.
    pub(super) fn leave_allocator(
        &mut self,
        what: AllocatorCall,
        call: &Call<'_>,
        result: u64,
        now: &Now,
    ) -> u64 {
        self.thread.doubtful_free = None;
        match (what, new_block(what, call, result, now)) {
            (AllocatorCall::Allocate { contents, .. }, Some(block @ Block { start: 1.., .. })) => {
                self.memory.fill(block.start, block.size, new_bytes(call, contents));
                self.blocks.add(block)
            }
            (AllocatorCall::AllocateInto, Some(block)) => {
                let tag = if block.start == 0 { 0 } else { self.blocks.add(block) };
                self.memory.fill(
                    block.start,
                    if tag == 0 { 0 } else { block.size },
                    Shadow::UNWRITTEN,
                );
                self.memory.store(call.arguments[0], 8, Shadow { unwritten: 0, tag });
                0
            }
            (AllocatorCall::Resize { contents, .. }, Some(block)) => {
                self.resize(call, block, new_bytes(call, contents))
            }
            (AllocatorCall::Measure, _) => {
                self.blocks
                    .starting_at(call.arguments[0])
                    .into_iter()
                    .for_each(|tag| self.blocks.resize(tag, result));
                0
            }
            _ => 0,
        }
    }

    /// A block that stays in place stays the same block, since many programs compare the two addresses.
    fn resize(&mut self, call: &Call<'_>, new: Block, added: Shadow) -> u64 {
        let Block { start: result, size, .. } = new;
        let old = self.thread.resized.take().and_then(|tag| Some((tag, *self.blocks.tagged(tag)?)));
        let old = old.filter(|(_, block)| block.freed.is_none());
        if result == 0 {
            old.filter(|_| size == 0).into_iter().for_each(|(tag, _)| self.release(tag, call));
            return 0;
        }
        let kept = old.map_or(0, |(_, block)| block.size.min(size));
        let is_known = old.is_some() || call.arguments[0] == 0;
        match old {
            Some((tag, block)) if block.start == result => {
                self.memory.fill(result + kept, size - kept, added);
                self.memory.forget(result + kept, block.size - kept);
                self.blocks.resize(tag, size);
                return tag;
            }
            Some((tag, block)) => {
                // The kernel's changes to mappings leave the shadow alone during the call, so it is still there.
                self.memory.copy(result, block.start, kept);
                let (start, end) = (block.start, block.start + block.size);
                let after = (result + size).clamp(start, end);
                self.memory.forget(start, result.clamp(start, end) - start);
                self.memory.forget(after, end - after);
                self.blocks.free(tag, call.moment, true);
            }
            None => {}
        }
        self.memory.fill(result + kept, size - kept, if is_known { added } else { Shadow::PLAIN });
        self.blocks.add(new)
    }
}
