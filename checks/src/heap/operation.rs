//! What an instruction does to the shadow, as a few small operations on *lanes*: eight bytes of a register.
//!
//! No values are at hand, so wherever it depends on them whether a bit is known, it counts as known.
//! That can miss an error, and does not invent one.

use crate::follow::OperandAddress;

/// An index into a thread's array of shadows. The general registers come first, by their numbers.
pub type Lane = u8;

pub const FLAGS: Lane = 16;
/// It is always plain.
pub const PLAIN: Lane = 17;
/// What is written to it is never read.
pub const DISCARDED: Lane = 18;
pub const X87: Lane = 19;
pub const SCRATCH: Lane = 20;
/// Each is the first of four.
pub const LOADED: Lane = 24;
pub const STORED: Lane = 28;
pub const RESULTS: Lane = 32;
pub const RESULT_COUNT: u8 = 32;
/// Four for each of the 16 vector registers.
pub const VECTORS: Lane = 64;
pub const LANES: usize = 128;

/// A tag is multiplied by one of these where its value is changed in a way that makes no pointer. The
/// result is no block's tag, and spoils any sum that it is a part of, unless it is 0.
pub const SCRAMBLE: [u64; 2] = [0x0f6c_dd1d, 0x0e98_df25];

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub address: OperandAddress,
    pub base: Lane,
    pub index: Lane,
    pub size: u8,
    pub writes: bool,
    /// It is at a fixed place in a frame, so it is no overflow if it lands on a return address.
    pub is_in_frame: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Operation {
    /// Checks an access, and loads it into one lane or more.
    Load {
        to: Lane,
        access: Access,
    },
    Store {
        from: Lane,
        access: Access,
    },
    /// Marks what an instruction of no interest has written.
    MarkWritten {
        address: OperandAddress,
        length: u16,
    },
    Move {
        to: Lane,
        from: Lane,
    },
    /// Keeps some bits, and takes others from a lane that is rotated to the left.
    Bits {
        to: Lane,
        from: Lane,
        rotation: u8,
        kept: u64,
        taken: u64,
        factor: u64,
    },
    /// A bit is unwritten if it is in either. `size` is that of the result.
    Sum {
        to: Lane,
        from: [Lane; 2],
        size: u8,
        factors: [u64; 2],
    },
    /// A bit is unwritten if it is in both, since a known one may decide it.
    Logic {
        to: Lane,
        from: [Lane; 2],
        size: u8,
    },
    /// All bits are unwritten if any is in the low byte of either.
    Mix {
        to: Lane,
        from: [Lane; 2],
        size: u8,
    },
    /// A conditional move. The note says whether it moved.
    Select {
        to: Lane,
        from: Lane,
        size: u8,
        note: u16,
    },
    /// A branch depends on this lane. With `by_sign`, a part of a byte may be all that it tests.
    Decide {
        from: Lane,
        by_sign: bool,
    },
    /// The notes are those of the stack pointer.
    Call {
        note: u16,
    },
    Return {
        note: u16,
    },
    /// A function takes stack: `length`, and as much as the second note says.
    Reserve {
        notes: [u16; 2],
        length: u32,
    },
    /// The stack protector's value is loaded.
    LoadCanary {
        to: Lane,
    },
    /// A repeated store or copy. The notes are those of each pointer before and after it.
    Repeat {
        to: [u16; 2],
        from: Option<[u16; 2]>,
        unit: u8,
    },
}

impl Access {
    /// Each lane that it takes from `first` on, with the offset and the size of that lane's part.
    pub fn lanes(&self, first: Lane) -> impl Iterator<Item = (Lane, u8, u8)> + use<> {
        let size = self.size;
        (0..size).step_by(8).map(move |offset| {
            (
                if first == PLAIN { PLAIN } else { first + offset / 8 },
                offset,
                (size - offset).min(8),
            )
        })
    }
}
