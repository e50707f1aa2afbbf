//! A string function compares a whole vector of bytes, but uses only those up to the first that
//! stops it. The rest may belong to anything, and must stay out of a slice.

use iced_x86::{Instruction, Mnemonic};
use ttd_replayer::transcript::{Noted, bit_count};
use ttd_trace_format::Address;

use super::function::SlicedFunction;
use crate::dataflow::instructions::{Notes, note};

/// How many instructions past its passage the use of a mask is looked for.
const LOOKAHEAD: usize = 4;

/// Each number is that of a note.
#[derive(Clone, Copy)]
pub struct Scan {
    mask: Option<u16>,
    /// How many of the bytes come before the string, and how many it has at most.
    skipped: Option<u16>,
    limit: Option<u16>,
    /// The mask has ones where the function goes on, as for bytes that are equal.
    stops_at_zero: bool,
}

impl Scan {
    /// If the first instruction makes a mask: by what those after it do with that.
    pub fn of(listing: &[(Instruction, Noted)], function: &SlicedFunction) -> Option<Self> {
        let ((first, noted), rest) = listing.split_first()?;
        let is_mask = matches!(first.mnemonic(), Mnemonic::Pmovmskb | Mnemonic::Vpmovmskb);
        let register = Some(first.op0_register().full_register()).filter(|_| is_mask)?;
        let uses = |one: &Instruction| {
            (0..one.op_count()).any(|operand| one.op_register(operand).full_register() == register)
        };
        let beyond = function.instructions_from(Address(listing.last()?.0.next_ip()));
        let user = rest.iter().map(|(one, _)| *one).chain(beyond.take(LOOKAHEAD)).find(uses)?;
        let stops_at_zero = match user.mnemonic() {
            Mnemonic::Tzcnt | Mnemonic::Bsf | Mnemonic::Blsmsk => false,
            Mnemonic::Test if user.op0_register() == user.op1_register() => false,
            Mnemonic::Inc => true,
            Mnemonic::Sub if user.try_immediate(1).is_ok_and(|bits| bits == 0xffff) => true,
            _ if rest.iter().any(|(one, _)| *one == user) => bit_count(&user).map(|_| false)?,
            _ => return None,
        };
        let count = |is_limit: bool| {
            rest.iter().filter(|(one, _)| uses(one)).find_map(|(one, noted)| {
                let count =
                    bit_count(one).filter(|_| (one.mnemonic() == Mnemonic::Bzhi) == is_limit);
                noted.before[count?.full_register().number()]
            })
        };
        let mask = noted.after[register.number()];
        Some(Self { mask, skipped: count(false), limit: count(true), stops_at_zero })
    }

    /// The offset and length of the bytes that count.
    pub fn extent(self, notes: &Notes) -> (u64, u64) {
        let skipped = note(notes, self.skipped) % 32;
        let mask = note(notes, self.mask) >> skipped;
        let passed = if self.stops_at_zero { mask.trailing_ones() } else { mask.trailing_zeros() };
        let limit = self.limit.map_or(u64::MAX, |limit| note(notes, Some(limit)) & 0xff);
        (skipped, limit.min(u64::from(passed) + 1))
    }
}
