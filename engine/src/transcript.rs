//! A transcript says which instructions ran, and enough of their registers to know what memory each
//! one touched. Translated code writes it at a few times the cost of a replay.
//!
//! It is a run of 64-bit words that grows toward lower addresses, so it reads from the latest to
//! the earliest. Each entry is the number of a [`Passage`] and then its notes, or else a [`CUT`].
//! Which notes a passage has follows from its code alone: writer and reader both ask a [`NoteLayout`].
//!
//! A transcript that is read as it is written goes [`ReadingOrder::Forward`].

use iced_x86::{
    ConditionCode, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use ttd_trace_format::Address;

use crate::access::{indexes_bits, is_repeated};
pub use crate::classify::{InstructionFlow, flow_of};
use crate::cpu::reg::{RCX, RDI, RSI};

/// With an address in the other bits: if the passage that follows in the transcript holds that
/// address, then its instructions from there on did not run.
pub const CUT: u64 = 1 << 63;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReadingOrder {
    #[default]
    Backward,
    /// A passage's number lies above its notes. A return also notes `rax`, and a subtraction from the
    /// stack pointer both its operands.
    Forward,
}

/// Code that runs straight through, up to and including a branch if it has one.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Passage {
    pub start: Address,
    pub code: Vec<u8>,
}

/// One word of an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TranscriptNote {
    Register(usize),
    /// Its low byte says whether the condition held.
    Condition(ConditionCode),
}

/// Where an instruction's values are among the notes of its passage.
#[derive(Clone, Debug, Default)]
pub struct Noted {
    /// The general registers before it: at least those that its addresses are made of, and
    /// its [`bit_count`].
    pub before: [Option<u16>; 16],
    /// And after it: how far a repeated instruction got, and the mask that a vector's bytes gave.
    pub after: [Option<u16>; 16],
    /// Whether a conditional move moved, in the low byte.
    pub condition: Option<u16>,
    pub(crate) new_before: Vec<(u16, TranscriptNote)>,
    pub(crate) new_after: Vec<(u16, TranscriptNote)>,
}

/// Lays out the notes of one passage. A register is noted again only once it has been written.
#[derive(Default)]
pub struct NoteLayout {
    known: [Option<u16>; 16],
    length: u16,
    order: ReadingOrder,
}

fn number(register: Register) -> Option<usize> {
    register.is_gpr().then(|| register.full_register().number())
}

/// The register that says how many low bits an instruction shifts out, or keeps.
pub fn bit_count(instruction: &Instruction) -> Option<Register> {
    match instruction.mnemonic() {
        Mnemonic::Shr | Mnemonic::Sar => Some(instruction.op1_register()),
        Mnemonic::Shrx | Mnemonic::Sarx | Mnemonic::Bzhi => Some(instruction.op2_register()),
        _ => None,
    }
    .filter(|register| register.is_gpr())
}

/// The registers that say what a call gave, and how much stack a function takes.
fn frame_registers(instruction: &Instruction) -> [Register; 2] {
    match instruction.mnemonic() {
        Mnemonic::Ret => [Register::RAX, Register::None],
        Mnemonic::Sub if instruction.op0_register() == Register::RSP => {
            [Register::RSP, instruction.op1_register()]
        }
        _ => [Register::None; 2],
    }
}

impl NoteLayout {
    pub fn new(order: ReadingOrder) -> Self {
        Self { order, ..Self::default() }
    }

    /// The number of notes so far.
    pub fn length(&self) -> u16 {
        self.length
    }

    /// Takes the passage's next instruction.
    pub fn add(
        &mut self,
        factory: &mut InstructionInfoFactory,
        instruction: &Instruction,
    ) -> Noted {
        let info = factory.info(instruction);
        let mut noted = Noted::default();
        let addressing = info.used_memory().iter().flat_map(|used| [used.base(), used.index()]);
        let bit_number = indexes_bits(instruction).then(|| instruction.op1_register());
        let needed = addressing.chain(bit_number).chain(bit_count(instruction));
        let of_frame = (self.order == ReadingOrder::Forward).then(|| frame_registers(instruction));
        for register in needed.chain(of_frame.into_iter().flatten()).filter_map(number) {
            self.note(register, &mut noted.new_before);
        }
        noted.before = self.known;
        let condition = instruction.condition_code();
        let is_move = instruction.op_count() == 2 && instruction.op0_kind() == OpKind::Register;
        if condition != ConditionCode::None && is_move {
            noted.condition = Some(self.length);
            noted.new_before.push((self.length, TranscriptNote::Condition(condition)));
            self.length += 1;
        }

        let is_read = |access| matches!(access, OpAccess::Read | OpAccess::CondRead);
        let written = info.used_registers().iter().filter(|used| !is_read(used.access()));
        for register in written.filter_map(|used| number(used.register())) {
            self.known[register] = None;
        }
        if is_repeated(instruction) {
            for register in [RCX, RSI, RDI] {
                self.note(register, &mut noted.new_after);
            }
        } else if matches!(instruction.mnemonic(), Mnemonic::Pmovmskb | Mnemonic::Vpmovmskb)
            && let Some(register) = number(instruction.op0_register())
        {
            self.note(register, &mut noted.new_after);
        }
        noted.after = self.known;
        noted
    }

    fn note(&mut self, register: usize, new: &mut Vec<(u16, TranscriptNote)>) {
        if self.known[register].is_none() {
            self.known[register] = Some(self.length);
            new.push((self.length, TranscriptNote::Register(register)));
            self.length += 1;
        }
    }
}
