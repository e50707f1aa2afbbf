//! Carries out an operation whose machine code has met something unusual: an error, a value that was
//! never written, an access that is not aligned, or a piece of the shadow that is not in the cache.

use ttd_engine::reg;
use ttd_trace_format::Address;

use crate::follow::{Now, note};
use crate::heap::error::{Actor, Use};
use crate::heap::frames::GUARD_TAG;
use crate::heap::operation::{Access, Lane, Operation};
use crate::heap::shadow::Shadow;
use crate::heap::{HeapChecker, Source};

/// A value that is unwritten only in its upper bytes is often a small one in a wide register.
const LOW_BYTE: u64 = 0xff;

impl HeapChecker {
    fn lane(&mut self, lane: Lane) -> &mut Shadow {
        &mut self.thread.lanes[usize::from(lane)]
    }

    /// Returns the tag of the pointer, and whether the access is within its block.
    fn check_access(&mut self, access: &Access, address: u64, actor: Actor<'_>) -> (u64, bool) {
        let (base, index) = (*self.lane(access.base), *self.lane(access.index));
        let tag = base.tag.wrapping_add(index.tag.wrapping_mul(access.address.scale.into()));
        if (base.unwritten | index.unwritten) & LOW_BYTE != 0 {
            self.report_use(Use::Address, actor);
            self.lane(access.base).unwritten = 0;
            self.lane(access.index).unwritten = 0;
        }
        let is_allowed = self.blocks.allows(tag, address, access.size.into());
        if !is_allowed {
            self.check_instruction(tag, address, access, actor);
        }
        (tag, is_allowed)
    }

    fn load(&mut self, to: Lane, access: &Access, address: u64, actor: Actor<'_>) {
        let (tag, is_allowed) = self.check_access(access, address, actor);
        for (lane, offset, size) in access.lanes(to) {
            *self.lane(lane) = self.memory.load(address.wrapping_add(offset.into()), size);
        }
        if !is_allowed {
            // One error should not lead to a second.
            *self.lane(to) = Shadow::PLAIN;
        } else if self.lane(to).unwritten & LOW_BYTE != 0 {
            let tick = actor.moment.position.tick;
            self.source = Source { tick, address, tag, loads: self.source.loads_at(tick) + 1 };
        }
    }

    fn store(&mut self, from: Lane, access: &Access, start: u64, actor: Actor<'_>) {
        self.check_access(access, start, actor);
        for (lane, offset, size) in access.lanes(from) {
            let (address, shadow) = (start.wrapping_add(offset.into()), *self.lane(lane));
            let old = self.memory.word(address).get().tag;
            self.memory.store(address, size, shadow);
            if old as u32 == GUARD_TAG as u32 && !access.is_in_frame {
                self.note_overwritten_guard(address, old, size == 8, actor);
            }
        }
    }

    /// `address` is that of the operation's access, or else the stack pointer.
    pub(super) fn run_unusual(
        &mut self,
        operation: Operation,
        pc: Address,
        address: u64,
        notes: &[u64],
        now: &Now,
    ) {
        let actor = Actor { moment: now.at(pc), own_pc: now.own_pc, owner: now.owner, name: "" };
        match operation {
            Operation::Load { to, access } => self.load(to, &access, address, actor),
            Operation::Store { from, access } => self.store(from, &access, address, actor),
            Operation::MarkWritten { length, .. } => {
                self.memory.fill(address, length.into(), Shadow::PLAIN)
            }
            Operation::Decide { from, .. } => {
                self.report_use(Use::Branch, actor);
                self.lane(from).unwritten = 0;
            }
            Operation::Call { .. } => self.push_frame(address),
            Operation::Return { .. } => self.pop_frame(address),
            Operation::Reserve { notes: [_, more], length } => {
                self.extend_frame(address, note(notes, more).wrapping_add(length.into()))
            }
            Operation::Repeat { to, from, unit } => {
                let range = |indexes: [u16; 2]| match indexes.map(|index| note(notes, index)) {
                    [start, end] if start <= end => (start, end - start),
                    [last, below] => (below.wrapping_add(unit.into()), last - below),
                };
                let (lanes, (start, length)) = (&self.thread.lanes, range(to));
                let source = from.map(|from| (range(from).0, lanes[reg::RSI].tag));
                self.write_range((start, lanes[reg::RDI].tag), source, length, actor);
            }
            _ => unreachable!("an operation on lanes alone has no unusual case"),
        }
    }
}
