//! Carries out a passage's [`Operation`]s. It runs for every instruction of the program.

use ttd_engine::reg;

use super::compile::{Code, kept_by};
use super::error::{Actor, Use};
use super::frames::GUARD_TAG;
use super::operation::{Access, FLAGS, LANES, Operation, SCRAMBLE};
use super::shadow::{Shadow, mask};
use super::{HeapChecker, Source};
use crate::follow::{Now, note};

/// A value that is unwritten only in its upper bytes is often a small one in a wide register.
const LOW_BYTE: u64 = 0xff;

/// Where in a passage an operation is.
#[derive(Clone, Copy)]
struct Site<'a> {
    code: &'a Code,
    operation: &'a Operation,
    now: &'a Now,
}

impl Site<'_> {
    #[cold]
    fn actor(self) -> Actor<'static> {
        let index = self.code.operations.element_offset(self.operation).unwrap_or(0);
        Actor {
            moment: self.now.at(self.code.addresses[index]),
            own_pc: self.now.own_pc,
            owner: self.code.owner,
            name: "",
        }
    }
}

impl HeapChecker {
    /// Returns the address, and the tag of the pointer that it was made from.
    #[inline(always)]
    fn locate(&mut self, access: &Access, notes: &[u64], site: Site<'_>) -> (u64, u64) {
        let address = access.address.value(notes, site.now.fs_base);
        let (base, index) = (
            self.thread.lanes[usize::from(access.base) % LANES],
            self.thread.lanes[usize::from(access.index) % LANES],
        );
        let tag = base.tag.wrapping_add(index.tag.wrapping_mul(access.address.scale.into()));
        if (base.unwritten | index.unwritten) & LOW_BYTE != 0 {
            self.report_use(Use::Address, site.actor());
            self.thread.lanes[usize::from(access.base) % LANES].unwritten = 0;
            self.thread.lanes[usize::from(access.index) % LANES].unwritten = 0;
        }
        (address, tag)
    }

    #[inline(always)]
    fn store(&mut self, address: u64, size: u8, shadow: Shadow, is_in_frame: bool, site: Site<'_>) {
        let old = self.memory.word(address).get().tag;
        self.memory.store(address, size, shadow);
        if old as u32 == GUARD_TAG as u32 && !is_in_frame {
            self.note_overwritten_guard(address, old, size == 8, site.actor());
        }
    }

    pub(super) fn run_passage(&mut self, code: &Code, notes: &[u64], now: &Now) {
        let (mut address, mut is_in_frame) = (0, false);
        macro_rules! lane {
            ($lane:expr) => {
                self.thread.lanes[usize::from($lane) % LANES]
            };
        }
        for operation in &code.operations {
            let site = Site { code, operation, now };
            match *operation {
                Operation::Load { to, ref access } => {
                    let tag;
                    (address, tag) = self.locate(access, notes, site);
                    let mut loaded = self.memory.load(address, access.size.min(8));
                    if !self.blocks.allows(tag, address, access.size.into()) {
                        // One error should not lead to a second.
                        loaded = Shadow::PLAIN;
                        self.check_instruction(tag, address, access, site.actor());
                    } else if loaded.unwritten & LOW_BYTE != 0 {
                        self.source = Source {
                            tick: now.tick,
                            address,
                            tag,
                            loads: self.source.loads_at(now.tick) + 1,
                        };
                    }
                    lane!(to) = loaded;
                }
                Operation::Store { from, ref access } => {
                    let tag;
                    ((address, tag), is_in_frame) =
                        (self.locate(access, notes, site), access.is_in_frame);
                    if !self.blocks.allows(tag, address, access.size.into()) {
                        self.check_instruction(tag, address, access, site.actor());
                    }
                    self.store(address, access.size.min(8), lane!(from), is_in_frame, site);
                }
                Operation::LoadNext { to, offset, size } => {
                    lane!(to) = self.memory.load(address.wrapping_add(offset.into()), size)
                }
                Operation::StoreNext { from, offset, size } => self.store(
                    address.wrapping_add(offset.into()),
                    size,
                    lane!(from),
                    is_in_frame,
                    site,
                ),
                Operation::MarkWritten { address, length } => self.memory.fill(
                    address.value(notes, now.fs_base),
                    length.into(),
                    Shadow::PLAIN,
                ),
                Operation::Move { to, from } => lane!(to) = lane!(from),
                Operation::Bits { to, from, rotation, kept, taken, factor } => {
                    let from = lane!(from);
                    let unwritten = lane!(to).unwritten & kept
                        | from.unwritten.rotate_left(rotation.into()) & taken;
                    lane!(to) = Shadow { unwritten, tag: from.tag.wrapping_mul(factor) };
                }
                Operation::Sum { to, from: [first, second], size, factors } => {
                    let (first, second) = (lane!(first), lane!(second));
                    let unwritten = lane!(to).unwritten & kept_by(size)
                        | (first.unwritten | second.unwritten) & mask(size);
                    lane!(to) = Shadow { unwritten, tag: weighted([first, second], factors) };
                }
                Operation::Logic { to, from: [first, second], size } => {
                    let (first, second) = (lane!(first), lane!(second));
                    let unwritten = lane!(to).unwritten & kept_by(size)
                        | first.unwritten & second.unwritten & mask(size);
                    lane!(to) = Shadow { unwritten, tag: weighted([first, second], SCRAMBLE) };
                }
                Operation::Mix { to, from: [first, second], size } => {
                    let (first, second) = (lane!(first), lane!(second));
                    let bits = if (first.unwritten | second.unwritten) & LOW_BYTE != 0 {
                        mask(size)
                    } else {
                        0
                    };
                    lane!(to) = Shadow {
                        unwritten: lane!(to).unwritten & kept_by(size) | bits,
                        tag: weighted([first, second], SCRAMBLE),
                    };
                }
                Operation::Select { to, from, size, note: index } => {
                    let chosen = lane!(if note(notes, index) as u8 != 0 { from } else { to });
                    let doubt =
                        if lane!(FLAGS).unwritten & LOW_BYTE == LOW_BYTE { u64::MAX } else { 0 };
                    let unwritten = lane!(to).unwritten & kept_by(size)
                        | (chosen.unwritten | doubt) & mask(size);
                    lane!(to) = Shadow { unwritten, tag: chosen.tag };
                }
                Operation::Decide { from, by_sign } => {
                    let unwritten = lane!(from).unwritten & LOW_BYTE;
                    if unwritten != 0 && (!by_sign || unwritten == LOW_BYTE) {
                        self.report_use(Use::Branch, site.actor());
                        lane!(from).unwritten = 0;
                    }
                }
                Operation::Call { note: index } => self.push_frame(note(notes, index)),
                Operation::Return { note: index } => self.pop_frame(note(notes, index)),
                Operation::Reserve { notes: [stack_pointer, more], length } => self.extend_frame(
                    note(notes, stack_pointer),
                    note(notes, more).wrapping_add(length.into()),
                ),
                Operation::LoadCanary { to } => lane!(to) = Shadow { unwritten: 0, tag: GUARD_TAG },
                Operation::Repeat { to, from, unit } => {
                    let range =
                        |[before, after]: [u16; 2]| match (note(notes, before), note(notes, after))
                        {
                            (start, end) if start <= end => (start, end - start),
                            (last, below) => (below.wrapping_add(unit.into()), last - below),
                        };
                    let ((start, length), actor) = (range(to), site.actor());
                    let source = from.map(|from| (range(from).0, self.thread.lanes[reg::RSI].tag));
                    self.write_range(
                        (start, self.thread.lanes[reg::RDI].tag),
                        source,
                        length,
                        actor,
                    );
                }
            }
        }
    }
}

#[inline(always)]
fn weighted([first, second]: [Shadow; 2], factors: [u64; 2]) -> u64 {
    first.tag.wrapping_mul(factors[0]).wrapping_add(second.tag.wrapping_mul(factors[1]))
}
