//! Which memory an instruction is about to touch.

use iced_x86::{
    Instruction, InstructionInfoFactory, InstructionInfoOptions, Mnemonic, OpAccess, OpKind,
    Register, UsedMemory,
};
use ttd_trace_format::{Address, Span};

use crate::classify::memory_operand;
use crate::cpu::{Cpu, flag, reg};
use crate::xsave::XsaveFeatures;

/// A masked or conditional access counts in full.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Access {
    pub span: Span,
    pub reads: bool,
    pub writes: bool,
}

pub(crate) fn reads(memory: &UsedMemory) -> bool {
    use OpAccess::*;
    matches!(memory.access(), Read | CondRead | ReadWrite | ReadCondWrite)
}

pub(crate) fn writes(memory: &UsedMemory) -> bool {
    use OpAccess::*;
    matches!(memory.access(), Write | CondWrite | ReadWrite | ReadCondWrite)
}

pub(crate) fn used_memory<'a>(
    factory: &'a mut InstructionInfoFactory,
    instruction: &Instruction,
) -> &'a [UsedMemory] {
    factory.info_options(instruction, InstructionInfoOptions::NO_REGISTER_USAGE).used_memory()
}

/// Whether it is a string instruction with a `rep` prefix.
pub fn is_repeated(instruction: &Instruction) -> bool {
    instruction.is_string_instruction()
        && (instruction.has_rep_prefix() || instruction.has_repne_prefix())
}

/// `bt` and its kin, with a bit number in a register, reach far beyond their operand.
pub(crate) fn indexes_bits(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc)
        && instruction.op0_kind() == OpKind::Memory
        && instruction.op1_kind() == OpKind::Register
}

/// The size of an instruction's only access, if its explicit operand says all there is to know.
pub(crate) fn plain_size(instruction: &Instruction, used: &[UsedMemory]) -> Option<usize> {
    let [only] = used else { return None };
    let size = only.memory_size().size();
    let plain = memory_operand(instruction).is_some()
        && (1..=64).contains(&size)
        && !instruction.is_vsib()
        && !indexes_bits(instruction)
        && instruction.memory_index() != Register::AL;
    plain.then_some(size)
}

pub(crate) fn accesses(
    factory: &mut InstructionInfoFactory,
    instruction: &Instruction,
    cpu: &Cpu,
    features: XsaveFeatures,
) -> Vec<Access> {
    let mut found = Vec::new();
    for memory in used_memory(factory, instruction) {
        let elements = match memory.vsib_size() {
            0 => 1,
            size => memory.index().size() / size as usize,
        };
        for element in 0..elements {
            let part = |register, element, size| cpu.address_part(register, element, size);
            let Some(address) = memory.virtual_address(element, part) else { continue };
            let span = extent(instruction, memory, Address(address), cpu, features);
            if !span.is_empty() {
                found.push(Access { span, reads: reads(memory), writes: writes(memory) });
            }
        }
    }
    found
}

fn extent(
    instruction: &Instruction,
    memory: &UsedMemory,
    start: Address,
    cpu: &Cpu,
    features: XsaveFeatures,
) -> Span {
    let size = memory.memory_size().size() as u64;
    if is_repeated(instruction) {
        let element = instruction.memory_size().size() as u64;
        let length = cpu.general[reg::RCX].saturating_mul(element);
        return match cpu.flags & flag::DIRECTION {
            0 => Span::new(start, length),
            _ => {
                Span::between(Address((start + element).0.saturating_sub(length)), start + element)
            }
        };
    }
    if indexes_bits(instruction) {
        let unused = 64 - 8 * size;
        let bit =
            (cpu.value_of(instruction.op1_register()).unwrap_or(0) << unused) as i64 >> unused;
        return Span::new(start + (bit.div_euclid(8 * size as i64) * size as i64) as u64, size);
    }
    // Only the `xsave` family has no fixed size.
    let requested = XsaveFeatures(cpu.general[reg::RAX] & features.0);
    Span::new(start, if size == 0 { requested.area_length() as u64 } else { size })
}
