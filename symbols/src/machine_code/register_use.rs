//! Which registers carry values across the start and the end of a call.
//!
//! Only straight-line code counts as a sign. Where paths join, a compiler may read a register that
//! holds nothing on one of them.

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind,
};

use super::{FunctionListing, direct_target, is_call};
use crate::{FileAddress, Module, TargetRegister};

/// A set of general, vector and x87 registers.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct RegisterSet(u64);

impl RegisterSet {
    pub const ALL: RegisterSet = RegisterSet(u64::MAX);

    pub fn with(self, other: RegisterSet) -> RegisterSet {
        RegisterSet(self.0 | other.0)
    }

    pub fn without(self, other: RegisterSet) -> RegisterSet {
        RegisterSet(self.0 & !other.0)
    }

    pub fn within(self, other: RegisterSet) -> RegisterSet {
        RegisterSet(self.0 & other.0)
    }

    pub fn includes(self, other: RegisterSet) -> bool {
        other.without(self).is_empty()
    }

    pub fn has(self, register: TargetRegister) -> bool {
        self.includes(register.into())
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl From<TargetRegister> for RegisterSet {
    fn from(register: TargetRegister) -> RegisterSet {
        RegisterSet(match register {
            TargetRegister::General(number) => 1 << (number % 16),
            TargetRegister::Xmm(number) => 1 << (16 + number % 16),
            // They are renumbered at each push and pop, so they count as one.
            TargetRegister::St(_) => 1 << 32,
            _ => 0,
        })
    }
}

impl FromIterator<TargetRegister> for RegisterSet {
    fn from_iter<T: IntoIterator<Item = TargetRegister>>(registers: T) -> RegisterSet {
        registers.into_iter().fold(RegisterSet::default(), |all, one| all.with(one.into()))
    }
}

pub fn register_of(register: iced_x86::Register) -> Option<TargetRegister> {
    match register {
        _ if register.is_gpr() => {
            Some(TargetRegister::General(register.full_register().number() as u8))
        }
        _ if register.is_vector_register() && register.number() < 16 => {
            Some(TargetRegister::Xmm(register.number() as u8))
        }
        _ if register.is_st() => Some(TargetRegister::St(0)),
        _ => None,
    }
}

/// Those that a callee leaves as it found them.
fn preserved() -> RegisterSet {
    [3, 4, 5, 12, 13, 14, 15].into_iter().map(TargetRegister::General).collect()
}

fn result_registers() -> RegisterSet {
    let (vectors, x87) =
        ([TargetRegister::Xmm(0), TargetRegister::Xmm(1)], [TargetRegister::St(0)]);
    [TargetRegister::RAX, TargetRegister::RDX].into_iter().chain(vectors).chain(x87).collect()
}

/// The register that an operand is, if it is one.
fn operand(instruction: &Instruction, index: u32) -> Option<TargetRegister> {
    let is_register =
        index < instruction.op_count() && instruction.op_kind(index) == OpKind::Register;
    is_register.then(|| register_of(instruction.op_register(index)))?
}

/// The registers whose values an instruction needs, and those that it changes.
pub fn reads_and_writes(instruction: &Instruction) -> (RegisterSet, RegisterSet) {
    use Mnemonic::*;
    let (mut reads, mut writes) = <(RegisterSet, RegisterSet)>::default();
    for used in InstructionInfoFactory::new().info(instruction).used_registers() {
        let register = RegisterSet::from_iter(register_of(used.register()));
        if used.access() != OpAccess::Write {
            reads = reads.with(register);
        }
        if !matches!(used.access(), OpAccess::Read | OpAccess::CondRead) {
            writes = writes.with(register);
        }
    }
    if instruction.fpu_stack_increment_info().increment() < 0 {
        writes = writes.with(TargetRegister::St(0).into());
    }
    let last = instruction.op_count().saturating_sub(1);
    let vectors = RegisterSet::from_iter((0..16).map(TargetRegister::Xmm));
    reads = match instruction.mnemonic() {
        // A push may only make room.
        Nop | Push | Vzeroupper => RegisterSet::default(),
        Sbb | Pcmpeqd if operand(instruction, 0) == operand(instruction, 1) => {
            RegisterSet::default()
        }
        Or if instruction.try_immediate(1).is_ok_and(|bits| bits as i32 == -1) => {
            reads.without(writes)
        }
        // These keep a part of a vector register that nothing will look at.
        Cvtsi2ss | Cvtsi2sd | Cvtss2sd | Cvtsd2ss | Sqrtss | Sqrtsd | Movhlps | Movlps | Movhps
        | Pinsrw | Vcvtsi2ss | Vcvtsi2sd | Vcvtss2sd | Vcvtsd2ss | Vsqrtss | Vsqrtsd => {
            reads.without(vectors).with(operand(instruction, last).into_iter().collect())
        }
        _ => reads,
    };
    (reads, writes)
}

/// Whether the code returns at once, and leaves the stack and its caller's registers as they are.
pub fn only_returns(code: &[u8]) -> bool {
    let is_harmless = |it: &Instruction| {
        let goes_on = it.flow_control() == FlowControl::Next || it.mnemonic() == Mnemonic::Syscall;
        goes_on && reads_and_writes(it).1.within(preserved()).is_empty()
    };
    let mut instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    instructions.find(|it| !is_harmless(it)).is_some_and(|it| it.mnemonic() == Mnemonic::Ret)
}

/// Signs of where a result is.
#[derive(Debug, Clone, Default)]
pub struct Carried {
    pub registers: RegisterSet,
    /// Those that were moved whole from or to memory, or split up, with the bytes that took part.
    pub sizes: Vec<(TargetRegister, u64)>,
}

impl Carried {
    pub fn add(&mut self, other: &Carried) {
        self.registers = self.registers.with(other.registers);
        self.sizes.extend(&other.sizes);
    }

    fn note_size(&mut self, register: TargetRegister, instruction: &Instruction) {
        let is_move = matches!(
            instruction.mnemonic(),
            Mnemonic::Mov
                | Mnemonic::Movzx
                | Mnemonic::Movss
                | Mnemonic::Vmovss
                | Mnemonic::Movd
                | Mnemonic::Vmovd
                | Mnemonic::Movq
                | Mnemonic::Vmovq
                | Mnemonic::Movsd
                | Mnemonic::Vmovsd
                | Mnemonic::Movlps
                | Mnemonic::Vmovlps
        );
        let size = instruction.memory_size().size() as u64;
        self.sizes.extend((is_move && size > 0).then_some((register, size)));
    }
}

/// What a caller does with the registers that a call leaves.
pub struct AfterCall {
    pub read: Carried,
    /// Those that it returns as they are.
    pub forwarded: RegisterSet,
}

impl Module {
    /// Whether a function is seen to read a register as it got it, or to pass it on to one that does.
    pub(crate) fn uses_argument(
        &self,
        function: &FunctionListing,
        register: TargetRegister,
    ) -> bool {
        const MOST_CALLEES: usize = 8;
        let uses = |function: &FunctionListing, callees: &mut Vec<u64>| {
            let entry = Vec::from_iter(function.index_of(function.entry));
            let reached = function
                .reachable(&entry, |it| is_call(it) || reads_and_writes(it).1.has(register));
            let mut run = function.instructions.iter().zip(reached).filter(|(_, reached)| *reached);
            run.any(|(it, _)| {
                callees.extend(direct_target(it).filter(|_| function.leaves_at(it)));
                reads_and_writes(it).0.has(register)
            })
        };
        let mut callees = Vec::new();
        uses(function, &mut callees)
            || (0..MOST_CALLEES).any(|_| {
                let callee = callees.pop().and_then(|entry| self.listing(FileAddress(entry)));
                callee.is_some_and(|callee| uses(&callee, &mut callees))
            })
    }

    /// `site` is a call or a tail call in `caller`.
    pub(crate) fn after_call(&self, caller: &FunctionListing, site: usize) -> AfterCall {
        let (mut read, mut live) = (Carried::default(), result_registers());
        if !is_call(&caller.instructions[site]) {
            return AfterCall { read, forwarded: live };
        }
        let mut vector_arguments = 0;
        for instruction in caller.straight_from(site + 1) {
            if instruction.mnemonic() == Mnemonic::Ret {
                return AfterCall { read, forwarded: live };
            }
            let (mut reads, writes) = reads_and_writes(instruction);
            // Before a variadic call, `al` says how many vector registers hold arguments.
            if writes.has(TargetRegister::RAX) {
                let sets_count = instruction.code() == iced_x86::Code::Mov_r8_imm8;
                vector_arguments = if sets_count { instruction.immediate8().min(8) } else { 0 };
            }
            if is_call(instruction) {
                let callee =
                    direct_target(instruction).and_then(|it| self.listing(FileAddress(it)));
                let arguments = callee.map(|callee| callee.read_on_entry());
                reads = reads.with((0..vector_arguments).map(TargetRegister::Xmm).collect());
                reads = reads
                    .with(arguments.filter(|it| !it.has(TargetRegister::RAX)).unwrap_or_default());
            }
            read.registers = read.registers.with(reads.within(live));
            for index in 0..instruction.op_count() {
                let is_read = |it: &TargetRegister| reads.within(live).has(*it);
                let Some(register) = operand(instruction, index).filter(is_read) else { continue };
                let takes_upper_half = instruction.op_register(index).is_gpr64()
                    || matches!(instruction.mnemonic(), Mnemonic::Movshdup | Mnemonic::Movq);
                match takes_upper_half {
                    true => read.sizes.push((register, 8)),
                    false => read.note_size(register, instruction),
                }
            }
            live = live.without(writes);
        }
        AfterCall { read, forwarded: RegisterSet::default() }
    }
}

/// The end of a function, from its last branch to a `ret`.
pub struct Epilogue {
    /// The result registers that are set there, and not used.
    pub set: Carried,
    /// Unoptimised code can return no others.
    pub available: RegisterSet,
}

impl FunctionListing {
    /// The registers that are surely read as they were when the function was called.
    pub fn read_on_entry(&self) -> RegisterSet {
        let (mut read, mut written) = <(RegisterSet, RegisterSet)>::default();
        for instruction in self.straight_from(self.index_of(self.entry).unwrap_or(usize::MAX)) {
            let (reads, writes) = reads_and_writes(instruction);
            (read, written) = (read.with(reads.without(written)), written.with(writes));
        }
        read
    }

    /// The registers that the function's own instructions change.
    pub fn written(&self) -> RegisterSet {
        let writes = self.instructions.iter().map(|it| reads_and_writes(it).1);
        writes.fold(RegisterSet::default(), RegisterSet::with)
    }

    /// Whether an instruction calls or may jump to other code, which may use any register.
    pub fn leaves_at(&self, instruction: &Instruction) -> bool {
        is_call(instruction)
            || instruction.flow_control() == FlowControl::IndirectBranch
            || direct_target(instruction).is_some_and(|target| self.index_of(target).is_none())
    }

    pub fn endings(&self) -> impl Iterator<Item = Epilogue> {
        let returns = self.instructions.iter().enumerate();
        returns.filter(|(_, it)| it.mnemonic() == Mnemonic::Ret).map(|(end, _)| {
            let block = self.straight_before(end);
            let (mut set, mut available, mut touched) =
                <(Carried, RegisterSet, RegisterSet)>::default();
            let mut flags_read = 0;
            for instruction in block.iter().rev() {
                let (reads, writes) = reads_and_writes(instruction);
                // These only free the stack, hide a value from the optimiser, or set flags.
                let has_other_purpose = matches!(instruction.mnemonic(), Mnemonic::Pop)
                    || instruction.mnemonic() == Mnemonic::Lea
                        && instruction.memory_base() == iced_x86::Register::RSP
                    || instruction.rflags_modified() & flags_read != 0;
                flags_read |= instruction.rflags_read();
                let fresh = writes.within(result_registers()).without(touched);
                if let Some(register) = operand(instruction, 0).filter(|it| fresh.has(*it))
                    && !has_other_purpose
                {
                    set.registers = set.registers.with(register.into());
                    set.note_size(register, instruction);
                }
                (available, touched) = (available.with(writes), touched.with(reads).with(writes));
            }
            let before = (end - block.len()).checked_sub(1).map(|it| &self.instructions[it]);
            let inherits = before.is_none_or(is_call);
            Epilogue { set, available: if inherits { RegisterSet::ALL } else { available } }
        })
    }

    /// What a call passes in `rdi`, as a register that the callee preserves and an offset.
    pub fn first_argument(&self, site: usize) -> Option<(TargetRegister, u64)> {
        let (mut wanted, mut offset, mut changed) =
            (TargetRegister::RDI, 0u64, RegisterSet::default());
        for instruction in self.straight_before(site).iter().rev() {
            let writes = reads_and_writes(instruction).1;
            changed = changed.with(writes);
            if !writes.has(wanted) {
                continue;
            }
            wanted = match instruction.code() {
                iced_x86::Code::Mov_rm64_r64 | iced_x86::Code::Mov_r64_rm64 => {
                    operand(instruction, 1)?
                }
                iced_x86::Code::Lea_r64_m if register_of(instruction.memory_index()).is_none() => {
                    offset = offset.wrapping_add(instruction.memory_displacement64());
                    register_of(instruction.memory_base())?
                }
                _ => return None,
            };
            if preserved().without(changed).has(wanted) {
                return Some((wanted, offset));
            }
        }
        None
    }
}
