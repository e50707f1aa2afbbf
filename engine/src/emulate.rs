//! The instructions that save and load processor state. Run as they are, they would show the guest
//! cache addresses or the make of the processor, or set a trap flag within translated code.

use iced_x86::{Instruction, Mnemonic};
use ttd_trace_format::{Address, Register};

use crate::cpu::{Cpu, reg};
use crate::fault::GuestFault;
use crate::memory;
use crate::xsave::{self, AREA_LENGTH, HEADER, XsaveFeatures};

/// Carries out an instruction of [`crate::InstructionFlow::Emulated`] or `lahf`, except for
/// advancing `pc`.
pub(crate) fn execute(
    instruction: &Instruction,
    cpu: &mut Cpu,
    features: XsaveFeatures,
) -> Result<(), GuestFault> {
    use Mnemonic::*;
    let requested = cpu.general[reg::RAX] & features.0;
    let operand = cpu.operand_address(instruction).unwrap_or_default();
    let aligned = |to: u64| match operand.0 % to {
        0 => Ok(operand),
        _ => Err(GuestFault::GENERAL_PROTECTION),
    };
    let stack = cpu.stack_pointer();
    let moved = instruction.stack_pointer_increment();
    let width = moved.unsigned_abs() as usize;
    match instruction.mnemonic() {
        Pushf | Pushfq => memory::write(stack - width as u64, &cpu.flags.to_le_bytes()[..width])?,
        Lahf => cpu.general[reg::RAX] = cpu.general[reg::RAX] & !0xff00 | (cpu.flags & 0xff) << 8,
        Popf | Popfq => {
            let mut flags = cpu.flags.to_le_bytes();
            memory::read(stack, &mut flags[..width])?;
            cpu.set(Register::FLAGS, u64::from_le_bytes(flags));
        }
        Fxsave | Fxsave64 => _ = store(cpu, aligned(16)?, XsaveFeatures::LEGACY.0)?,
        Fxrstor | Fxrstor64 => {
            load(cpu, aligned(16)?, XsaveFeatures::LEGACY.0, XsaveFeatures::LEGACY.0)?;
        }
        Xsave | Xsave64 | Xsaveopt | Xsaveopt64 => {
            let header = aligned(64)? + HEADER as u64;
            let others = memory::read_word(header)? & !requested;
            let in_use = store(cpu, operand, requested)?;
            memory::write(header, &(others | in_use & requested).to_le_bytes())?;
        }
        Xrstor | Xrstor64 => {
            let header = aligned(64)? + HEADER as u64;
            let present = memory::read_word(header)?;
            if present & !features.0 != 0 || memory::read_array(header + 8)? != [0; 16] {
                return Err(GuestFault::GENERAL_PROTECTION);
            }
            load(cpu, operand, requested, present)?;
        }
        _ => store_x87_environment(cpu, operand, instruction.mnemonic() == Fnsave)?,
    }
    cpu.general[reg::RSP] = (stack + i64::from(moved) as u64).0;
    Ok(())
}

/// Returns the components that are in use.
fn store(cpu: &mut Cpu, address: Address, requested: u64) -> Result<u64, GuestFault> {
    let (area, in_use) = xsave::save(cpu);
    for (offset, length) in xsave::parts(requested) {
        memory::write(address + offset as u64, &area[offset..][..length])?;
    }
    Ok(in_use)
}

pub(crate) fn load(
    cpu: &mut Cpu,
    address: Address,
    requested: u64,
    present: u64,
) -> Result<(), GuestFault> {
    let mut area = [0; AREA_LENGTH];
    // MXCSR is loaded even if its components are absent.
    for (offset, length) in
        xsave::parts(requested & (present | XsaveFeatures::LEGACY.0) | requested >> 1 & 2)
    {
        memory::read(address + offset as u64, &mut area[offset..][..length])?;
    }
    xsave::restore(cpu, &area, requested, present)
        .then_some(())
        .ok_or(GuestFault::GENERAL_PROTECTION)
}

/// `fnstenv`, or with `registers` `fnsave`. The instruction and operand pointers read as zero.
fn store_x87_environment(
    cpu: &mut Cpu,
    address: Address,
    registers: bool,
) -> Result<(), GuestFault> {
    const ALL_EXCEPTIONS_MASKED: u16 = 0x3f;
    const EXCEPTION_PENDING: u16 = 0x8080;
    let legacy = &mut cpu.legacy;
    let padded = |half: u16| u32::from(half) | 0xffff_0000;
    let words = [legacy.control, legacy.status, legacy.full_tags()].map(padded);
    let words = words.into_iter().chain([0, 0, 0, padded(0)]);
    let mut bytes: Vec<u8> = words.flat_map(u32::to_le_bytes).collect();
    if registers {
        bytes.extend(legacy.x87.iter().flat_map(|register| &register[..10]));
    }
    memory::write(address, &bytes)?;
    if registers {
        xsave::reset_x87(legacy);
    } else {
        legacy.control |= ALL_EXCEPTIONS_MASKED;
        legacy.status &= !EXCEPTION_PENDING;
    }
    Ok(())
}
