//! Branches. Each writes its tick's byte before it has any effect, so that the fault at the end of
//! the log finds the guest's state whole, and advances the log only once nothing else can fault.
//!
//! ```text
//! jcc T       setcc [r11]; lea r11,[r11+1]; jcc T'
//! call T      push RETURN; jmp T'              the guest's stack holds guest addresses only
//! ret, jmp*   rax = target; jmp [PADS + 4 * (target & 0xffff)]
//! ```

use std::arch::x86_64::__cpuid;
use std::sync::LazyLock;

use iced_x86::{ConditionCode, Instruction, OpKind};
use ttd_trace_format::{Address, TargetId};

use super::{ExitReason, MISS, SpilledRegisters, Translator, exit_stub};
use crate::assembler::{Assembler, JRCXZ, MemoryOperand};
use crate::classify::{InstructionFlow, needs_of};
use crate::cpu::reg::{R11, RAX, RCX, RSP};
use crate::layout::{PADS, STUBS, slot};

const OUTCOME: MemoryOperand =
    MemoryOperand { segment: None, narrow: false, base: Some(R11), index: None, displacement: 0 };

fn advance_log(code: &mut Assembler) {
    code.load_address(R11, MemoryOperand::at(R11, 1));
}

impl Translator<'_> {
    pub(super) fn conditional(&mut self, instruction: &Instruction, target: Address) {
        // iced lists the conditions in the order of their encodings.
        let condition = instruction.condition_code() as u8 - ConditionCode::o as u8;
        self.swap_in_log();
        self.compute_flags_early();
        self.linear_site(Address(instruction.ip()), 0);
        self.out.code.store_condition(OUTCOME, condition);
        advance_log(&mut self.out.code);
        if self.is_step() {
            let exit = self.add_exit(target, ExitReason::Continue);
            self.out.code.skip(&[0x70 | condition ^ 1], |code| exit_stub(code, exit));
        } else {
            let site = self.out.code.jump(Some(condition), STUBS);
            self.out.links.push((site, target));
        }
    }

    /// `loop` changes `rcx` before its outcome can be logged, so a fault must put that back.
    pub(super) fn counted(&mut self, pc: Address, bytes: &[u8], target: Address) {
        self.swap_in_log();
        self.spill_rax_and_rcx();
        self.site(pc, SpilledRegisters::RaxAndRcx);
        let mut not_taken = 0;
        self.out.code.skip(&bytes[..bytes.len() - 1], |code| not_taken = code.jump(None, STUBS));
        self.out.code.store_byte(OUTCOME, 1);
        advance_log(&mut self.out.code);
        self.go_to(target);
        self.out.code.land(not_taken);
        self.out.code.store_byte(OUTCOME, 0);
        advance_log(&mut self.out.code);
    }

    pub(super) fn direct(&mut self, pc: Address, returns_to: Option<Address>, target: Address) {
        let ticks = InstructionFlow::Jump(target).ticks(pc);
        self.swap_in_log();
        self.site(pc, SpilledRegisters::Nothing);
        if ticks {
            self.out.code.store_byte(OUTCOME, 1);
        }
        if let Some(address) = returns_to {
            self.push_return_address(address);
        }
        if ticks {
            advance_log(&mut self.out.code);
        }
        self.go_to(target);
    }

    pub(super) fn indirect(&mut self, instruction: &Instruction, flow: InstructionFlow) {
        let pc = Address(instruction.ip());
        self.out.state |= needs_of(instruction).state;
        self.swap_in_log();
        self.spill_rax_and_rcx();
        self.site(pc, SpilledRegisters::RaxAndRcx);
        let source = self.out.code.here();
        self.out.code.store_byte(OUTCOME, 1);
        if flow == InstructionFlow::Return {
            const POP_RAX: u8 = 0x58;
            self.out.code.raw(&[POP_RAX]);
            if instruction.op_count() == 1 {
                let extra = i32::from(instruction.immediate16());
                self.out.code.load_address(RSP, MemoryOperand::at(RSP, extra));
            }
        } else {
            self.load_target(instruction);
        }
        if flow == InstructionFlow::IndirectCall {
            self.push_return_address(Address(instruction.next_ip()));
        }
        let is_step = self.is_step();
        let code = &mut self.out.code;
        advance_log(code);
        // A non-canonical target faults at the branch, which only the miss handler can tell.
        code.store_dword(MemoryOperand::absolute(slot::SOURCE), source);
        if is_step {
            code.jump(None, MISS);
            return;
        }
        const MOVZX_ECX_AX: &[u8] = &[0x0f, 0xb7, 0xc8];
        const JMP_RCX: &[u8] = &[0xff, 0xe1];
        code.raw(MOVZX_ECX_AX);
        code.load_dword(
            RCX,
            MemoryOperand { index: Some((RCX, 2)), ..MemoryOperand::absolute(PADS) },
        );
        code.raw(JMP_RCX);
    }

    /// Loads an indirect branch's operand into `rax`; `rcx` is free too.
    fn load_target(&mut self, instruction: &Instruction) {
        let code = &mut self.out.code;
        if instruction.op0_kind() == OpKind::Register {
            match instruction.op0_register().number() {
                RAX => {}
                R11 => code.reload(RAX, slot::R11),
                register => code.copy(RAX, register),
            }
        } else if let Some(mut operand) = MemoryOperand::of(instruction) {
            if operand.uses(R11) {
                let stand_in = if operand.uses(RCX) { RAX } else { RCX };
                code.reload(stand_in, slot::R11);
                operand.replace(R11, stand_in);
            }
            code.load(RAX, operand);
        } else {
            code.set(RAX, instruction.memory_displacement64());
            let segment = MemoryOperand::segment_of(instruction);
            code.load(RAX, MemoryOperand { segment, ..MemoryOperand::at(RAX, 0) });
        }
    }

    /// Two 32-bit stores would stall the load that the return makes, hence the literal.
    fn push_return_address(&mut self, address: Address) {
        if let Ok(small) = i32::try_from(address.0) {
            return self.out.code.push_constant(small);
        }
        let literal = self.placement.literals + self.out.literals.len() as u32;
        self.out.literals.extend(address.0.to_le_bytes());
        self.out.code.push(MemoryOperand::absolute(literal));
    }
}

/// Emits the pad on which indirect branches to `target` land. It passes any other target on to the
/// pad at `next`. Returns its entry, and the displacement of its last jump, which must be linked to
/// `target`.
pub(crate) fn landing_pad(
    code: &mut Assembler,
    target: Address,
    id: TargetId,
    next: u32,
) -> (u32, u32) {
    // `loop` lets a hit fall through, where `jrcxz` must jump. Only AMD's processors do it quickly.
    const LOOP: u8 = 0xe2;
    static LOOP_IS_QUICK: LazyLock<bool> =
        LazyLock::new(|| __cpuid(0).ebx.to_le_bytes() == *b"Auth");
    let miss = code.here();
    if *LOOP_IS_QUICK {
        code.jump(None, next);
    }
    let entry = code.here();
    let addend = u64::from(*LOOP_IS_QUICK).wrapping_sub(target.0);
    match i32::try_from(addend as i64) {
        Ok(small) => code.load_address(RCX, MemoryOperand::at(RAX, small)),
        Err(_) => {
            code.set(RCX, addend);
            code.load_address(
                RCX,
                MemoryOperand { index: Some((RCX, 0)), ..MemoryOperand::at(RAX, 0) },
            );
        }
    }
    match *LOOP_IS_QUICK {
        true => code.raw(&[LOOP, miss.wrapping_sub(code.here() + 2) as u8]),
        false => code.skip(JRCXZ, |code| _ = code.jump(None, next)),
    }
    code.reload(RCX, slot::TARGET_CURSOR);
    let mut length = 0;
    for word in id.words() {
        code.store_word(MemoryOperand::at(RCX, length), word);
        length += 2;
    }
    code.load_address(RCX, MemoryOperand::at(RCX, length));
    code.spill(slot::TARGET_CURSOR, RCX);
    code.reload(RAX, slot::RAX);
    code.reload(RCX, slot::RCX);
    (entry, code.jump(None, STUBS))
}
