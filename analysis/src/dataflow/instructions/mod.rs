//! What one instruction does to data: which bytes it writes, and which bytes each is made from.
//!
//! Common instructions are described byte by byte. For any other, all that it writes depends on all
//! that it reads, as the decoder lists them. The stack pointer is not data, and is left out.
//! Nothing here knows of a run: [`OperandAccess`] finds addresses in the notes of a transcript.

mod access;
mod general;
mod vector;
mod vector_table;

use iced_x86::{Instruction, InstructionInfo, OpAccess, OpKind, Register};
use ttd_replayer::transcript::{InstructionFlow, Noted, flow_of};

pub use self::access::{Notes, OperandAccess, note};

/// A register of up to 64 bytes, whatever names its parts have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegisterSlot(pub u8);

impl RegisterSlot {
    pub const RAX: Self = Self(0);
    pub const RCX: Self = Self(1);
    pub const RDX: Self = Self(2);
    pub const RSP: Self = Self(4);
    pub const RBP: Self = Self(5);
    pub const RSI: Self = Self(6);
    pub const RDI: Self = Self(7);
    pub const R11: Self = Self(11);
    /// One byte for each arithmetic flag.
    pub const FLAGS: Self = Self(56);
    /// One byte for each register, from the top of the stack.
    pub const X87: Self = Self(57);
    const MMX: Self = Self(58);
    pub const COUNT: usize = 59;
    /// The [`Self::bit`]s of those that a call leaves as they were.
    pub const CALLEE_SAVED: u64 = 0xf028;

    pub fn vector(number: u8) -> Self {
        Self(16 + number % 32)
    }

    pub fn is_general(self) -> bool {
        self.0 < 16
    }

    /// As debug info names it, if it is a general register or one of the first 16 vectors.
    pub fn register(self) -> Option<ttd_symbols::TargetRegister> {
        match self.0 {
            number @ ..16 => Some(ttd_symbols::TargetRegister::General(number)),
            number @ ..32 => Some(ttd_symbols::TargetRegister::Xmm(number - 16)),
            _ => None,
        }
    }

    pub fn bit(self) -> u64 {
        1 << self.0
    }

    pub fn part(self, offset: u32, length: u32) -> DataPart {
        DataPart { holder: DataHolder::Register(self), offset, length }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DataHolder {
    Register(RegisterSlot),
    /// An index into [`DataFlow::accesses`].
    Memory(u8),
}

/// Some bytes of a register or of an access. Those past the end of an access do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DataPart {
    pub holder: DataHolder,
    pub offset: u32,
    pub length: u32,
}

impl DataPart {
    /// `None` for one that holds no data, such as a segment.
    pub fn of(register: Register) -> Option<Self> {
        let (number, size) = (register.number() as u8, register.size() as u32);
        Some(match register {
            Register::AH | Register::CH | Register::DH | Register::BH => {
                RegisterSlot(register.full_register().number() as u8).part(1, 1)
            }
            _ if register.is_gpr() => {
                RegisterSlot(register.full_register().number() as u8).part(0, size)
            }
            _ if register.is_vector_register() => RegisterSlot::vector(number).part(0, size),
            _ if register.is_k() => RegisterSlot(48 + number).part(0, 8),
            _ if register.is_st() => RegisterSlot::X87.part(number.into(), 1),
            _ if register.is_mm() => RegisterSlot::MMX.part(8 * u32::from(number), 8),
            _ => return None,
        })
    }

    pub fn slot(self) -> Option<RegisterSlot> {
        if let DataHolder::Register(slot) = self.holder { Some(slot) } else { None }
    }

    fn within(self, offset: u32, length: u32) -> Self {
        let length = length.min(self.length.saturating_sub(offset));
        Self { offset: self.offset + offset, length, ..self }
    }

    fn is_data(&self) -> bool {
        self.length > 0 && self.slot() != Some(RegisterSlot::RSP)
    }
}

/// How the bytes that are written follow from the sources.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TransferRule {
    /// Each is the byte at the same offset in the source, which repeats if it is shorter.
    Copy,
    /// As a copy, or zeros if there is no source. It is the machine's doing and not the
    /// program's: a register's upper half is cleared, or the x87 stack moves.
    Upkeep,
    /// Each group of this many bytes is made from the same group of every source.
    Lanes(u8),
    /// Each is made from all of every source. With none, it is a constant.
    Mix,
    /// Each bit is made from one byte of the source.
    Signs,
}

#[derive(Clone, Debug)]
pub struct DataTransfer {
    pub to: DataPart,
    pub from: Vec<DataPart>,
    pub rule: TransferRule,
}

#[derive(Clone, Debug, Default)]
pub struct DataFlow {
    /// They happen at once. Where two write the same byte, it depends on both.
    pub transfers: Vec<DataTransfer>,
    pub accesses: Vec<OperandAccess>,
    /// What decides where a branch goes, or whether a conditional move moves.
    pub deciders: Vec<DataPart>,
    /// The note that says whether the transfers happen, if they may not.
    pub condition: Option<u16>,
}

fn reads(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

fn writes(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}

/// The runs of arithmetic flags in a set of `RflagsBits`.
fn flag_parts(bits: u32) -> impl Iterator<Item = DataPart> {
    let mut left = bits & 0x3f;
    std::iter::from_fn(move || {
        let first = (left != 0).then(|| left.trailing_zeros())?;
        let length = (left >> first).trailing_ones();
        left &= !0 << (first + length);
        Some(RegisterSlot::FLAGS.part(first, length))
    })
}

/// The [`RegisterSlot::bit`]s of the registers that an instruction may write.
pub(crate) fn written_slots(instruction: &Instruction, info: &InstructionInfo) -> u64 {
    let flow = DataFlow::of(instruction, info, &Noted::default());
    let by_kernel =
        matches!(flow_of(instruction), InstructionFlow::Syscall | InstructionFlow::Input(_));
    let slots = flow.transfers.iter().filter_map(|transfer| transfer.to.slot());
    slots.fold(if by_kernel { u64::MAX } else { 0 }, |all, slot| all | slot.bit())
}

impl DataFlow {
    /// What the kernel does for an instruction, such as `syscall`, is an event and is not here.
    pub fn of(instruction: &Instruction, info: &InstructionInfo, noted: &Noted) -> Self {
        let accesses =
            info.used_memory().iter().map(|used| OperandAccess::new(instruction, used, noted));
        let flow = Self { accesses: accesses.collect(), ..Self::default() };
        let mut builder = Builder { instruction, info, flow };
        match flow_of(instruction) {
            InstructionFlow::Straight | InstructionFlow::Emulated => {
                builder.flow.condition = noted.condition;
                if builder.general().or_else(|| builder.vector()).is_none() {
                    builder.mix_everything();
                }
            }
            InstructionFlow::Syscall
            | InstructionFlow::Input(_)
            | InstructionFlow::Trap
            | InstructionFlow::Illegal
            | InstructionFlow::Unsupported(_) => {}
            flow => builder.branch(flow),
        }
        builder.flow
    }
}

struct Builder<'a> {
    instruction: &'a Instruction,
    info: &'a InstructionInfo,
    flow: DataFlow,
}

impl Builder<'_> {
    fn add(&mut self, to: DataPart, rule: TransferRule, from: impl IntoIterator<Item = DataPart>) {
        if to.is_data() {
            let from: Vec<DataPart> = from.into_iter().filter(DataPart::is_data).collect();
            let rule = if from.is_empty() && rule != TransferRule::Upkeep {
                TransferRule::Mix
            } else {
                rule
            };
            self.flow.transfers.push(DataTransfer { to, from, rule });
        }
    }

    fn memory(&self, index: usize) -> DataPart {
        let length = self.flow.accesses[index].longest();
        DataPart { holder: DataHolder::Memory(index as u8), offset: 0, length }
    }

    /// The first access that writes, or the first that does not.
    fn access(&self, writing: bool) -> Option<DataPart> {
        let index = self.flow.accesses.iter().position(|access| access.writes == writing)?;
        Some(self.memory(index))
    }

    /// `None` for an immediate, or for an operand that there is not.
    fn operand(&self, index: u32) -> Option<DataPart> {
        match (index < self.instruction.op_count()).then(|| self.instruction.op_kind(index))? {
            OpKind::Register => DataPart::of(self.instruction.op_register(index)),
            OpKind::Memory => self.access(writes(self.info.op_access(index))),
            _ => None,
        }
    }

    /// The last operand, if it is a number.
    fn immediate(&self) -> Option<u64> {
        self.instruction.try_immediate(self.instruction.op_count().checked_sub(1)?).ok()
    }

    /// Clears what writing the first operand clears, from the byte `from` on.
    fn clear_from(&mut self, from: u32) {
        let Some(to) = self.operand(0) else { return };
        let is_same = |part: &DataPart| part.holder == to.holder;
        let written = self.info.used_registers().iter().filter(|used| writes(used.access()));
        let whole = written.filter_map(|used| DataPart::of(used.register())).find(is_same);
        self.add(whole.unwrap_or(to).within(from, u32::MAX), TransferRule::Upkeep, []);
    }

    /// All that it reads, but for the registers that only make addresses.
    fn sources(&self) -> Vec<DataPart> {
        let used = self.info.used_registers().iter().filter(|used| reads(used.access()));
        let mut registers: Vec<Register> = used.map(|used| used.register()).collect();
        for memory in self.info.used_memory() {
            registers.retain(|&register| register != memory.base() && register != memory.index());
        }
        let operands = 0..self.instruction.op_count();
        let named = operands.filter(|&operand| reads(self.info.op_access(operand)));
        registers.extend(named.map(|operand| self.instruction.op_register(operand)));
        registers.sort();
        registers.dedup();
        let memory = self.info.used_memory().iter().enumerate();
        let loads = memory.filter(|(_, used)| reads(used.access()));
        let parts = registers.into_iter().filter_map(DataPart::of);
        let parts = parts.chain(loads.map(|(index, _)| self.memory(index)));
        parts.chain(flag_parts(self.instruction.rflags_read())).collect()
    }

    /// All that it writes but the flags, and whether each may be left as it was.
    fn destinations(&self) -> Vec<(DataPart, bool)> {
        let registers = self.info.used_registers().iter();
        let registers = registers.map(|used| (DataPart::of(used.register()), used.access()));
        let memory = self.info.used_memory().iter().enumerate();
        let memory = memory.map(|(index, used)| (Some(self.memory(index)), used.access()));
        let written = registers.chain(memory).filter(|(_, access)| writes(*access));
        written.filter_map(|(part, access)| Some((part?, access == OpAccess::CondWrite))).collect()
    }

    fn set_flags(&mut self, sources: &[DataPart]) {
        for flags in flag_parts(self.instruction.rflags_modified()) {
            self.add(flags, TransferRule::Mix, sources.iter().copied());
        }
    }

    fn mix_everything(&mut self) {
        let sources = self.sources();
        for (to, may_stay) in self.destinations() {
            self.add(to, TransferRule::Mix, sources.iter().copied());
            if may_stay {
                self.add(to, TransferRule::Upkeep, [to]);
            }
        }
        self.set_flags(&sources);
    }

    fn branch(&mut self, flow: InstructionFlow) {
        self.flow.deciders = match flow {
            InstructionFlow::Conditional(_) | InstructionFlow::Counted(_) => self.sources(),
            InstructionFlow::Return => self.access(false).into_iter().collect(),
            _ => self.operand(0).into_iter().collect(),
        };
        match flow {
            InstructionFlow::Counted(_) => self.mix_everything(),
            _ => self
                .access(true)
                .into_iter()
                .for_each(|pushed| self.add(pushed, TransferRule::Mix, [])),
        }
    }
}
