//! Which halves of which lanes a later operation, or a later passage, may read.

use ttd_engine::reg;
use ttd_trace_format::Address;

use crate::heap::compile::kept_by;
use crate::heap::operation::Operation::{self, *};
use crate::heap::operation::{Access, FLAGS, Lane, VECTORS, X87};

/// The two words of a [`Shadow`](crate::heap::shadow::Shadow).
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Half {
    Unwritten,
    Tag,
}

use Half::{Tag, Unwritten};

#[derive(Clone, Copy, Default)]
pub struct Halves([u128; 2]);

impl Halves {
    pub fn has(self, lane: Lane, half: Half) -> bool {
        self.0[half as usize] >> lane & 1 == 1
    }

    pub fn set(&mut self, lane: Lane, half: Half, is_member: bool) {
        let bits = &mut self.0[half as usize];
        *bits = *bits & !(1 << lane) | u128::from(is_member) << lane;
    }

    fn add_if(&mut self, is_read: bool, lane: Lane, half: Half) {
        self.0[half as usize] |= u128::from(is_read) << lane;
    }

    /// Returns whether each half was a member.
    fn take(&mut self, lane: Lane) -> [bool; 2] {
        [Unwritten, Tag].map(|half| (self.has(lane, half), self.set(lane, half, false)).0)
    }

    fn add_pointer(&mut self, access: &Access) {
        for lane in [access.base, access.index] {
            self.add_if(true, lane, Unwritten);
            self.add_if(true, lane, Tag);
        }
    }

    /// Goes from what is live after an operation to what is live before it.
    fn pass_back(&mut self, operation: &Operation) {
        match *operation {
            Load { to, ref access } => {
                access.lanes(to).for_each(|(lane, ..)| _ = self.take(lane));
                self.add_pointer(access);
            }
            Store { from, ref access } => {
                for (lane, _, size) in access.lanes(from) {
                    self.add_if(true, lane, Unwritten);
                    self.add_if(size == 8, lane, Tag);
                }
                self.add_pointer(access);
            }
            Move { to, from } => self.pass_result(to, &[from], false),
            Bits { to, from, kept, .. } => self.pass_result(to, &[from], kept != 0),
            Sum { to, from, size, .. } | Logic { to, from, size } | Mix { to, from, size } => {
                self.pass_result(to, &from, kept_by(size) != 0)
            }
            Select { to, from, .. } => {
                self.pass_result(to, &[to, from], false);
                self.add_if(true, FLAGS, Unwritten);
            }
            Decide { from, .. } => self.add_if(true, from, Unwritten),
            LoadCanary { to } => _ = self.take(to),
            Repeat { .. } => {
                [reg::RSI, reg::RDI].into_iter().for_each(|it| self.add_if(true, it as Lane, Tag))
            }
            MarkWritten { .. } | Call { .. } | Return { .. } | Reserve { .. } => {}
        }
        // The flags are no pointer.
        self.set(FLAGS, Tag, false);
    }

    fn pass_result(&mut self, to: Lane, sources: &[Lane], keeps_bits: bool) {
        let [unwritten, tag] = self.take(to);
        self.add_if(unwritten && keeps_bits, to, Unwritten);
        for &from in sources {
            self.add_if(unwritten, from, Unwritten);
            self.add_if(tag, from, Tag);
        }
    }
}

/// What is live after each operation.
pub fn live_after_each(operations: &[(Operation, Address)]) -> Vec<Halves> {
    let registers = 0xffff | 1 << X87 | u128::MAX << VECTORS;
    let mut live = Halves([registers | 1 << FLAGS, registers]);
    let backward =
        operations.iter().rev().map(|(operation, _)| (live, live.pass_back(operation)).0);
    let mut all = Vec::from_iter(backward);
    all.reverse();
    all
}
