//! What an instruction means to the engine.

use iced_x86::{
    Code, CpuidFeature, EncodingKind, FlowControl, Instruction, Mnemonic, OpKind, Register,
};
use ttd_trace_format::{Address, InputKind};

use crate::switch::carry;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstructionFlow {
    /// Runs as it is, and goes on to the next instruction unless it faults.
    Straight,
    Conditional(Address),
    /// `loop` and `jrcxz`: conditional, but with no `setcc` to match.
    Counted(Address),
    Jump(Address),
    Call(Address),
    IndirectJump,
    IndirectCall,
    Return,
    Syscall,
    Input(InputKind),
    /// Would show the guest the engine's state, or differ between processors.
    Emulated,
    /// `int3`, `int1` and `int 4`.
    Trap,
    /// Not an instruction of the processor that the guest is shown.
    Illegal,
    Unsupported(&'static str),
}

#[inline]
pub fn flow_of(instruction: &Instruction) -> InstructionFlow {
    use Mnemonic as M;
    let target = || Address(instruction.near_branch_target());
    match instruction.mnemonic() {
        M::INVALID | M::Xbegin | M::Xsavec | M::Xsavec64 => InstructionFlow::Illegal,
        M::Syscall => InstructionFlow::Syscall,
        M::Cpuid => InstructionFlow::Input(InputKind::Cpuid),
        M::Rdtsc => InstructionFlow::Input(InputKind::Rdtsc),
        M::Rdtscp => InstructionFlow::Input(InputKind::Rdtscp),
        M::Rdrand => InstructionFlow::Input(InputKind::Rdrand),
        M::Rdseed => InstructionFlow::Input(InputKind::Rdseed),
        M::Rdpid => InstructionFlow::Input(InputKind::Rdpid),
        M::Xgetbv => InstructionFlow::Input(InputKind::Xgetbv),
        M::Lsl | M::Lar | M::Verr | M::Verw => InstructionFlow::Input(InputKind::Descriptor),
        M::Sgdt | M::Sidt | M::Sldt | M::Str | M::Smsw | M::Rdpmc | M::Rdpru => {
            InstructionFlow::Input(InputKind::Descriptor)
        }
        M::Fsin | M::Fcos | M::Fsincos | M::Fptan | M::Fpatan => {
            InstructionFlow::Input(InputKind::Transcendental)
        }
        M::F2xm1 | M::Fyl2x | M::Fyl2xp1 => InstructionFlow::Input(InputKind::Transcendental),
        M::Pushf | M::Pushfq | M::Popf | M::Popfq => InstructionFlow::Emulated,
        M::Fxsave | M::Fxsave64 | M::Fxrstor | M::Fxrstor64 => InstructionFlow::Emulated,
        M::Xsave | M::Xsave64 | M::Xsaveopt | M::Xsaveopt64 | M::Xrstor | M::Xrstor64 => {
            InstructionFlow::Emulated
        }
        M::Fnstenv | M::Fnsave => match instruction.code() {
            Code::Fnstenv_m28byte | Code::Fnsave_m108byte => InstructionFlow::Emulated,
            _ => InstructionFlow::Unsupported("a 16-bit x87 state save"),
        },
        M::Int3 | M::Int1 => InstructionFlow::Trap,
        M::Int if matches!(instruction.immediate8(), 3 | 4) => InstructionFlow::Trap,
        M::Int if instruction.immediate8() == 0x80 => {
            InstructionFlow::Unsupported("a 32-bit system call (int 0x80)")
        }
        M::Sysenter => InstructionFlow::Unsupported("a 32-bit system call (sysenter)"),
        M::Iretq => InstructionFlow::Input(InputKind::Iret),
        M::Iret | M::Iretd => InstructionFlow::Unsupported("a 16-bit or 32-bit iret"),
        M::Retf => InstructionFlow::Unsupported("a far return"),
        M::Loop | M::Loope | M::Loopne | M::Jrcxz | M::Jecxz => InstructionFlow::Counted(target()),
        M::Jmp => match instruction.code() {
            Code::Jmp_rm64 => InstructionFlow::IndirectJump,
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => InstructionFlow::Jump(target()),
            _ => InstructionFlow::Unsupported("a far jump"),
        },
        M::Call => match instruction.code() {
            Code::Call_rm64 => InstructionFlow::IndirectCall,
            Code::Call_rel32_64 => InstructionFlow::Call(target()),
            _ => InstructionFlow::Unsupported("a far call"),
        },
        M::Ret => InstructionFlow::Return,
        _ if instruction.flow_control() == FlowControl::ConditionalBranch => {
            InstructionFlow::Conditional(target())
        }
        _ => InstructionFlow::Straight,
    }
}

impl InstructionFlow {
    /// Whether the instruction at `pc` advances the clock by running.
    pub fn ticks(self, pc: Address) -> bool {
        match self {
            Self::Jump(target) | Self::Call(target) => target <= pc,
            Self::Conditional(_) | Self::Counted(_) => true,
            Self::IndirectJump | Self::IndirectCall | Self::Return => true,
            _ => false,
        }
    }
}

/// Whether it copies the flags to where the guest can see them all, the undefined ones included.
pub(crate) fn shows_flags(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), Mnemonic::Pushf | Mnemonic::Pushfq | Mnemonic::Lahf)
}

/// The index of the explicit memory operand.
pub(crate) fn memory_operand(instruction: &Instruction) -> Option<u32> {
    (0..instruction.op_count()).find(|&operand| instruction.op_kind(operand) == OpKind::Memory)
}

/// What an instruction's operands ask of the translator.
#[derive(Clone, Copy, Default)]
pub(crate) struct Needs {
    /// One bit for each general register that it names.
    pub registers: u16,
    /// The [`carry`] bits of the state that it uses.
    pub state: u64,
}

#[inline]
pub(crate) fn needs_of(instruction: &Instruction) -> Needs {
    let mut needs = Needs::default();
    let mut note = |register: Register| {
        if register.is_gpr() {
            needs.registers |= 1 << register.full_register().number();
        } else if register.is_k() {
            needs.state |= carry::AVX512;
        } else if register.is_mm() {
            needs.state |= carry::X87;
        }
    };
    for operand in 0..instruction.op_count() {
        match instruction.op_kind(operand) {
            OpKind::Register => note(instruction.op_register(operand)),
            OpKind::Memory => {
                note(instruction.memory_base());
                note(instruction.memory_index());
            }
            _ => {}
        }
    }
    if instruction.segment_prefix() == Register::GS {
        needs.state |= carry::GS;
    }
    needs.state |= state_of_opcode(instruction);
    needs
}

/// The [`carry`] bits that it needs whatever its operands are.
pub(crate) fn state_of_opcode(instruction: &Instruction) -> u64 {
    use CpuidFeature as F;
    match instruction.cpuid_features().first() {
        _ if instruction.encoding() == EncodingKind::EVEX => carry::AVX512,
        Some(F::FPU | F::FPU287 | F::FPU387 | F::MMX) => carry::X87,
        Some(F::FSGSBASE) => carry::GS,
        _ if instruction.mnemonic() == Mnemonic::Wait => carry::X87,
        _ => 0,
    }
}
