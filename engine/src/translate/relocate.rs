//! Instructions whose memory operand must be rewritten.

use iced_x86::{Code, Decoder, DecoderOptions, Encoder, Instruction, Register};
use ttd_trace_format::Address;

use super::{ExitReason, SpilledRegisters, Translator};
use crate::assembler::MemoryOperand;
use crate::cpu::reg::{RBP, RDI, RSI};
use crate::layout::slot;

impl Translator<'_> {
    /// Emits a RIP-relative instruction, which names the general registers in `used`.
    pub(super) fn relocate(&mut self, instruction: &Instruction, bytes: &[u8], used: u16) {
        let pc = Address(instruction.ip());
        let target = instruction.ip_rel_memory_address();
        if instruction.code() == Code::Lea_r64_m {
            return self.out.code.set(instruction.op0_register().number(), target);
        }
        let displacement = displacement_offset(instruction, bytes);
        let mut copy = [0; 15];
        let copy = &mut copy[..bytes.len()];
        copy.copy_from_slice(bytes);

        let end = u64::from(self.out.code.here()) + bytes.len() as u64;
        if let Ok(distance) = i32::try_from(target.wrapping_sub(end) as i64) {
            copy[displacement..][..4].copy_from_slice(&distance.to_le_bytes());
            self.linear_site(pc, bytes.len());
            return self.out.code.raw(copy);
        }

        // Out of reach: make it `[scratch + 0]`, which is as long. No instruction with a ModRM
        // operand uses these registers unnamed, or names more than two. A REX.B bit, which meant
        // nothing before, now picks the register's high twin.
        let free = |low: &usize| used & (0x101 << low) == 0;
        let low = [RSI, RDI].into_iter().find(free).unwrap_or(RBP);
        copy[displacement - 1] = copy[displacement - 1] & 0x38 | 0x80 | low as u8;
        copy[displacement..][..4].fill(0);
        let scratch = Decoder::new(64, copy, DecoderOptions::NONE).decode().memory_base().number();
        self.out.code.spill(slot::SCRATCH, scratch);
        self.out.code.set(scratch, target);
        self.site(pc, SpilledRegisters::Scratch(scratch as u8));
        self.out.code.raw(copy);
        self.out.code.reload(scratch, slot::SCRATCH);
    }

    /// Emits an instruction whose memory operand is replaced by the address in the operand slot.
    pub(super) fn redirect(&mut self, instruction: &Instruction) {
        let pc = Address(instruction.ip());
        let Some((scratch, redirected)) = with_scratch_operand(instruction) else {
            return self.exit(pc, ExitReason::Access);
        };
        self.out.code.spill(slot::SCRATCH, scratch);
        self.out.code.load(scratch, MemoryOperand::absolute(slot::OPERAND));
        self.site(pc, SpilledRegisters::Scratch(scratch as u8));
        self.out.code.raw(&redirected);
        self.out.code.reload(scratch, slot::SCRATCH);
    }
}

/// A register that the instruction needs for nothing but its address, and the instruction's bytes
/// with that register alone as its memory operand.
pub(super) fn with_scratch_operand(instruction: &Instruction) -> Option<(usize, Vec<u8>)> {
    let mut changed = *instruction;
    changed.set_segment_prefix(Register::None);
    changed.set_memory_index(Register::None);
    changed.set_memory_index_scale(1);
    changed.set_memory_base(Register::None);
    let used = crate::classify::needs_of(&changed).registers;
    let scratch = [RSI, RDI].into_iter().find(|low| used & 1 << low == 0).unwrap_or(RBP);
    changed.set_memory_base(Register::RAX + scratch as u32);
    changed.set_memory_displacement64(0);
    changed.set_memory_displ_size(0);
    let mut encoder = Encoder::new(64);
    encoder.encode(&changed, 0).ok()?;
    Some((scratch, encoder.take_buffer()))
}

/// Where a RIP-relative instruction's displacement lies within its bytes.
fn displacement_offset(instruction: &Instruction, bytes: &[u8]) -> usize {
    let mut decoder = Decoder::with_ip(64, bytes, instruction.ip(), DecoderOptions::NONE);
    let again = decoder.decode();
    decoder.get_constant_offsets(&again).displacement_offset()
}
