//! A passage of the transcript, decoded for a checker to compile.

use iced_x86::{
    CodeSize, Decoder, DecoderOptions, Instruction, InstructionInfoFactory, Register, UsedMemory,
};
use ttd_engine::transcript::{NoteLayout, Noted, Passage, ReadingOrder};
use ttd_engine::{InstructionFlow, flow_of, reg};
use ttd_trace_format::{Address, FileId, Mappings};

use crate::code_map::{CodeMap, CodeOwner};

pub struct DecodedPassage {
    /// Each with where its registers are among the notes.
    pub instructions: Vec<(Instruction, Noted)>,
    pub owner: CodeOwner,
    /// The file and the offset of its first instruction, unless it was generated.
    pub place: Option<(FileId, u64)>,
    pub outline: Outline,
    /// Whole passages are compiled in the order of their numbers.
    pub is_whole: bool,
}

/// What following a passage needs, whatever the check.
#[derive(Clone, Copy)]
pub struct Outline {
    pub note_count: u16,
    pub ticks: bool,
    /// If it ends in a return, the notes of the stack pointer and of the result.
    pub returns: Option<[u16; 2]>,
    /// Its last instruction of the program's own sources.
    pub own_pc: Option<Address>,
}

impl DecodedPassage {
    /// With `end`, only the instructions before that address ran.
    pub fn of(passage: &Passage, end: Option<Address>, map: &CodeMap, mappings: &Mappings) -> Self {
        let (mut layout, mut factory) =
            (NoteLayout::new(ReadingOrder::Forward), InstructionInfoFactory::new());
        let decoder = Decoder::with_ip(64, &passage.code, passage.start.0, DecoderOptions::NONE);
        let mut instructions =
            Vec::from_iter(decoder.into_iter().map(|it| (it, layout.add(&mut factory, &it))));
        instructions.retain(|(it, _)| end.is_none_or(|end| it.ip() < end.0));
        let place = CodeMap::locate(mappings, passage.start);
        let mut addresses = instructions.iter().map(|(it, _)| Address(it.ip()));
        let own_pc = place.and_then(|(file, offset)| {
            addresses.rfind(|&pc| map.is_own(file, offset + (pc - passage.start)))
        });
        let last = instructions.last().map(|(it, noted)| (flow_of(it), Address(it.ip()), noted));
        let returned = last.filter(|it| it.0 == InstructionFlow::Return).map(|it| it.2);
        let outline = Outline {
            note_count: layout.length(),
            ticks: last.is_some_and(|(flow, pc, _)| flow.ticks(pc)),
            returns: returned.and_then(|it| Some([it.before[reg::RSP]?, it.before[reg::RAX]?])),
            own_pc,
        };
        Self { instructions, owner: map.owner(place), place, outline, is_whole: end.is_none() }
    }
}

/// The index of a note that no passage has. Its value is 0.
pub const NO_NOTE: u16 = u16::MAX;

#[inline(always)]
pub fn note(notes: &[u64], index: u16) -> u64 {
    notes.get(usize::from(index)).copied().unwrap_or(0)
}

/// Where a register's value is, in [`Noted::before`] or [`Noted::after`].
pub fn note_of(notes: &[Option<u16>; 16], register: Register) -> u16 {
    register.is_gpr().then(|| notes[register.full_register().number()]).flatten().unwrap_or(NO_NOTE)
}

/// How the address of a memory operand follows from the notes.
#[derive(Clone, Copy, Debug)]
pub struct OperandAddress {
    pub displacement: u64,
    pub base: u16,
    pub index: u16,
    pub scale: u8,
    pub is_thread_local: bool,
}

impl OperandAddress {
    /// `None` if the notes cannot say, as for a gather.
    pub fn of(used: &UsedMemory, noted: &Noted) -> Option<Self> {
        let is_plain = used.vsib_size() == 0
            && used.segment() != Register::GS
            && used.address_size() == CodeSize::Code64;
        (is_plain && used.index() != Register::AL).then(|| Self {
            displacement: used.displacement(),
            base: note_of(&noted.before, used.base()),
            index: note_of(&noted.before, used.index()),
            scale: used.scale() as u8,
            is_thread_local: used.segment() == Register::FS,
        })
    }

    #[inline(always)]
    pub fn value(&self, notes: &[u64], fs_base: Address) -> u64 {
        let indexed = note(notes, self.index).wrapping_mul(self.scale.into());
        let segment = if self.is_thread_local { fs_base.0 } else { 0 };
        note(notes, self.base)
            .wrapping_add(indexed)
            .wrapping_add(self.displacement)
            .wrapping_add(segment)
    }
}
