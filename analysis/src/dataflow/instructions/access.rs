//! The memory that an instruction touched, from the registers that a transcript noted.

use iced_x86::{CodeSize, Instruction, Mnemonic, OpKind, Register, UsedMemory};
use ttd_replayer::transcript::Noted;
use ttd_trace_format::{Address, Span};

use super::{DataPart, RegisterSlot, writes};

/// The legacy area, the header and the upper halves of AVX.
const XSAVE_LENGTH: u32 = 832;

/// The notes of one run of a passage.
pub type Notes = [[u8; 8]];

/// Zero if there is none.
#[inline]
pub fn note(notes: &Notes, index: Option<u16>) -> u64 {
    index
        .and_then(|index| notes.get(usize::from(index)))
        .map_or(0, |word| u64::from_le_bytes(*word))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum AccessShape {
    /// Base, index and displacement say it all.
    Plain,
    /// Those in 32 bits.
    Narrow,
    ThreadLocal,
    /// As far as the base register had moved, by this note.
    Repeated(Option<u16>),
    /// The bit number in this note reaches beyond the operand.
    Bit(Option<u16>),
    /// A vector or `gs` has a part in it.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct OperandAccess {
    pub writes: bool,
    /// The registers that choose the address.
    pub registers: Vec<DataPart>,
    pub is_on_stack: bool,
    base: Option<u16>,
    index: Option<u16>,
    scale: u8,
    displacement: u64,
    size: u32,
    shape: AccessShape,
}

impl OperandAccess {
    pub(super) fn new(instruction: &Instruction, used: &UsedMemory, noted: &Noted) -> Self {
        use Mnemonic::{Bt, Btc, Btr, Bts};
        let find = |notes: &[Option<u16>; 16], register: Register| {
            register.is_gpr().then(|| notes[register.full_register().number()]).flatten()
        };
        let mut registers = vec![used.base(), used.index()];
        let has_prefix = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        let mut size = used.memory_size().size() as u32;
        let shape = if instruction.is_string_instruction() && has_prefix {
            size = instruction.memory_size().size() as u32;
            registers.push(Register::RCX);
            AccessShape::Repeated(find(&noted.after, used.base()))
        } else if matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc)
            && instruction.op1_kind() == OpKind::Register
        {
            registers.push(instruction.op1_register());
            AccessShape::Bit(find(&noted.before, instruction.op1_register()))
        } else if used.vsib_size() != 0 || used.segment() == Register::GS {
            AccessShape::Unknown
        } else if used.segment() == Register::FS {
            AccessShape::ThreadLocal
        } else if used.address_size() == CodeSize::Code32 {
            AccessShape::Narrow
        } else {
            AccessShape::Plain
        };
        let registers = registers.into_iter().filter_map(DataPart::of);
        Self {
            writes: writes(used.access()),
            registers: registers.filter(|part| part.slot() != Some(RegisterSlot::RSP)).collect(),
            is_on_stack: used.base() == Register::RSP,
            base: find(&noted.before, used.base()),
            index: find(&noted.before, used.index()),
            scale: used.scale() as u8,
            displacement: used.displacement(),
            size: if size == 0 { XSAVE_LENGTH } else { size },
            shape,
        }
    }

    pub(super) fn longest(&self) -> u32 {
        if matches!(self.shape, AccessShape::Repeated(_)) { u32::MAX } else { self.size }
    }

    /// Empty if it touched nothing, or if the notes cannot say.
    #[inline]
    pub fn span(&self, notes: &Notes, fs_base: Address) -> Span {
        let indexed = note(notes, self.index).wrapping_mul(self.scale.into());
        let start = Address(note(notes, self.base)) + indexed + self.displacement;
        let size = u64::from(self.size);
        match self.shape {
            AccessShape::Plain => Span::new(start, size),
            AccessShape::Narrow => Span::new(Address(start.0 & 0xffff_ffff), size),
            AccessShape::ThreadLocal => Span::new(start + fs_base.0, size),
            AccessShape::Repeated(after) => match Address(note(notes, after)) {
                end if end >= start => Span::between(start, end),
                below => Span::between(below + size, start + size),
            },
            AccessShape::Bit(number) => {
                let unused = 64 - 8 * size;
                let bit = (note(notes, number) << unused) as i64 >> unused;
                Span::new(start + (bit.div_euclid(8 * size as i64) * size as i64) as u64, size)
            }
            AccessShape::Unknown => Span::new(start, 0),
        }
    }
}
