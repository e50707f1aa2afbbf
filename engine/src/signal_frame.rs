//! The kernel's `rt_sigframe`. Recording and replay both build it here, from their own registers,
//! so a trace need not store it.

use ttd_trace_format::{Address, HandlerFrame, Register, Span};

use crate::cpu::{Cpu, flag, reg};
use crate::fault::GuestFault;
use crate::xsave::{self, HEADER, XsaveFeatures};
use crate::{emulate, memory};

/// The general registers in the order of `struct sigcontext`.
const SAVED: [usize; 16] = {
    use reg::*;
    [R8, R9, R10, R11, R12, R13, R14, R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX, RSP]
};

/// Places in a `struct ucontext`, in words.
mod word {
    pub const ALTERNATE_STACK: usize = 2;
    pub const REGISTERS: usize = 5;
    pub const PC: usize = 21;
    pub const FLAGS: usize = 22;
    pub const FLOATING_POINT: usize = 28;
    pub const MASK: usize = 37;
    pub const COUNT: usize = 38;
}

const INFO_LENGTH: usize = 128;
/// A frame holds the handler's return address, a `ucontext`, and from here on a `siginfo_t`.
pub const INFO_OFFSET: usize = 8 + 8 * word::COUNT;
pub const FRAME_LENGTH: u64 = (INFO_OFFSET + INFO_LENGTH) as u64;
const CONTEXT_FLAGS: u64 = 7;
const SEGMENTS: u64 = 0x2b << 48 | 0x33;
/// Where the kernel describes the extended state, in the bytes that `fxsave` leaves to software.
const DESCRIPTION: usize = 464;
const MAGIC_BEFORE: u32 = 0x4650_5853;
const MAGIC_AFTER: u32 = 0x4650_5845;

/// A program may use AVX-512 without asking the processor first, so its state is saved whenever
/// there is any.
fn features_to_save(in_use: u64) -> XsaveFeatures {
    if in_use & !XsaveFeatures::AVX.0 == 0 { XsaveFeatures::AVX } else { XsaveFeatures::AVX512 }
}

/// Where the floating-point state and the frame go.
fn place(top: Address, features: XsaveFeatures) -> (Address, Address) {
    let state = Address((top - features.area_length() as u64 - 4).0 & !63);
    (state, Address((state - FRAME_LENGTH).0 & !15) - 8)
}

/// Where a frame below `top` may start, which depends on the registers that were in use.
pub fn starts(top: Address) -> [Address; 2] {
    [XsaveFeatures::AVX, XsaveFeatures::AVX512].map(|features| place(top, features).1)
}

/// The memory that a frame below `top` would take.
pub fn extent(cpu: &mut Cpu, top: Address) -> Span {
    Span::between(place(top, features_to_save(xsave::save(cpu).1)).1, top)
}

/// Pushes a frame and points `cpu` at the handler. On a fault, `cpu` is unchanged.
pub fn enter(cpu: &mut Cpu, frame: &HandlerFrame<'_>) -> Result<(), GuestFault> {
    let (area, in_use) = xsave::save(cpu);
    let features = features_to_save(in_use);
    let (state_at, frame_at) = place(frame.stack_top, features);

    let length = features.area_length() as u32;
    let mut state = area[..length as usize].to_vec();
    let description = [MAGIC_BEFORE, length + 4, features.0 as u32, 0, length];
    state[DESCRIPTION..][..20].copy_from_slice(description.map(u32::to_le_bytes).as_flattened());
    state[HEADER..][..8].copy_from_slice(&(in_use | XsaveFeatures::LEGACY.0).to_le_bytes());
    state.extend(MAGIC_AFTER.to_le_bytes());
    memory::write(state_at, &state)?;

    let mut words = vec![frame.restorer.0, CONTEXT_FLAGS, 0];
    words.extend(frame.alternate_stack);
    words.extend(SAVED.map(|index| cpu.general[index]));
    words.extend([cpu.pc.0, cpu.flags, SEGMENTS, frame.error_code, frame.trap_number]);
    words.extend([frame.saved_mask, frame.fault_address.0, state_at.0]);
    words.resize(1 + word::MASK, 0);
    words.push(frame.saved_mask);
    let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
    bytes.extend(frame.info);
    bytes.resize(FRAME_LENGTH as usize, 0);
    memory::write(frame_at, &bytes)?;

    cpu.general[reg::RDI] = frame.info.first().copied().unwrap_or(0).into();
    cpu.general[reg::RSI] = (frame_at + (FRAME_LENGTH - INFO_LENGTH as u64)).0;
    cpu.general[reg::RDX] = (frame_at + 8).0;
    cpu.general[reg::RAX] = 0;
    cpu.general[reg::RSP] = frame_at.0;
    cpu.pc = frame.handler;
    cpu.flags &= !(flag::DIRECTION | flag::TRAP);
    cpu.reset_floating_point();
    Ok(())
}

/// What a frame restores besides the registers.
pub struct Restored {
    pub mask: u64,
    pub alternate_stack: [u64; 3],
}

/// Does what `rt_sigreturn` does to the registers. On a fault, `cpu` is unchanged.
pub fn leave(cpu: &mut Cpu) -> Result<Restored, GuestFault> {
    let bytes: [u8; 8 * word::COUNT] = memory::read_array(cpu.stack_pointer())?;
    let word = |index: usize| u64::from_le_bytes(bytes.as_chunks().0[index]);

    let mut restored = cpu.clone();
    restored.reset_floating_point();
    let state_at = Address(word(word::FLOATING_POINT));
    if state_at != Address(0) {
        let magic = u32::from_le_bytes(memory::read_array(state_at + DESCRIPTION as u64)?);
        let (mut features, mut present) = (XsaveFeatures::LEGACY.0, XsaveFeatures::LEGACY.0);
        if magic == MAGIC_BEFORE {
            features = memory::read_word(state_at + DESCRIPTION as u64 + 8)?;
            present = memory::read_word(state_at + HEADER as u64)?;
        }
        emulate::load(&mut restored, state_at, features & XsaveFeatures::AVX512.0, present)?;
    }
    for (offset, index) in SAVED.into_iter().enumerate() {
        restored.general[index] = word(word::REGISTERS + offset);
    }
    restored.pc = Address(word(word::PC));
    restored.set(Register::FLAGS, word(word::FLAGS));
    *cpu = restored;
    let alternate_stack = [0, 1, 2].map(|offset| word(word::ALTERNATE_STACK + offset));
    Ok(Restored { mask: word(word::MASK), alternate_stack })
}
