//! Loads and stores that may reach shared memory, without leaving translated code.
//!
//! A load compares the live view with the shadow, and runs on the shadow if they agree. So a change
//! from outside is never missed, and memory that nobody else writes costs no exit. A store runs on
//! both. Whatever else happens is left to the recorder: a difference, a fault, an access that
//! crosses a page, and an instruction that both reads and writes shared memory.

use iced_x86::Instruction;
use ttd_trace_format::Address;

use super::relocate::with_scratch_operand;
use super::{ExitReason, SpilledRegisters, Translator, exit_stub};
use crate::access::{plain_size, reads, used_memory, writes};
use crate::assembler::{Assembler, JRCXZ, MemoryOperand};
use crate::classify::needs_of;
use crate::cpu::reg::{R11, RAX, RCX};
use crate::layout::{PAGE_TABLE, slot};
use crate::page_table::word;
use crate::switch::carry;

impl Translator<'_> {
    /// Emits an instruction that has touched shared memory before. False if its operand has no
    /// simple form, and it must fault there each time.
    pub(super) fn shared_access(&mut self, instruction: &Instruction) -> bool {
        let used = used_memory(self.factory, instruction);
        let operand = MemoryOperand::of(instruction).filter(|operand| operand.segment.is_none());
        let (Some(size), Some(operand), Some((scratch, redirected))) =
            (plain_size(instruction, used), operand, with_scratch_operand(instruction))
        else {
            return false;
        };
        let (reads, writes) = (reads(&used[0]), writes(&used[0]));
        // Running it twice would pop the x87 stack twice.
        let is_repeatable = !reads && needs_of(instruction).state & carry::X87 == 0;
        let pc = Address(instruction.ip());
        let leave = self.leave_before_access(pc, scratch);

        self.spill_rax_and_rcx();
        self.out.code.spill(slot::SCRATCH, scratch);
        self.site(pc, SpilledRegisters::SharedAccess(scratch as u8));
        let code = &mut self.out.code;
        code.load_address(scratch, operand);
        find_entry(code, scratch, size, if writes { word::STORE_TAG } else { word::LOAD_TAG });
        jump_unless_zero(code, leave);
        code.load(RCX, entry(word::TO_LIVE));
        let mut if_private = None;
        if writes && !is_repeatable {
            jump_unless_zero(code, leave);
        } else {
            if !writes {
                if_private = Some(jump_if_zero(code));
            }
            code.load_address(scratch, sum(scratch, RCX, 0));
            code.load(RAX, entry(word::LIVE_TO_SHADOW));
            if writes {
                code.load_address(RAX, sum(scratch, RAX, 0));
                code.spill(slot::SHADOW, RAX);
                reload_rax_and_rcx(code);
                code.raw(&redirected);
                code.reload(scratch, slot::SHADOW);
            } else {
                compare_with_shadow(code, scratch, size, leave);
            }
        }
        if_private.into_iter().for_each(|site| code.land(site));
        reload_rax_and_rcx(code);
        code.raw(&redirected);
        code.reload(scratch, slot::SCRATCH);
        true
    }

    /// Adds a stub that restores the guest's registers and exits, and returns its address.
    fn leave_before_access(&mut self, pc: Address, scratch: usize) -> u32 {
        let exit = self.add_exit(pc, ExitReason::Access);
        let stubs = &mut self.out.stubs;
        let start = stubs.here();
        reload_rax_and_rcx(stubs);
        stubs.reload(scratch, slot::SCRATCH);
        if self.r11_is_guest {
            stubs.spill(slot::R11, R11);
            stubs.reload(R11, slot::OUTCOME_CURSOR);
        }
        exit_stub(stubs, exit);
        start
    }
}

fn reload_rax_and_rcx(code: &mut Assembler) {
    code.reload(RAX, slot::RAX);
    code.reload(RCX, slot::RCX);
}

fn sum(first: usize, second: usize, displacement: i32) -> MemoryOperand {
    MemoryOperand { index: Some((second, 0)), ..MemoryOperand::at(first, displacement) }
}

fn scaled(register: usize, exponent: u8) -> MemoryOperand {
    MemoryOperand { index: Some((register, exponent)), ..MemoryOperand::default() }
}

/// A word of the entry that [`find_entry`] found.
fn entry(word: u32) -> MemoryOperand {
    MemoryOperand { displacement: (PAGE_TABLE + word) as i32, ..scaled(RAX, 3) }
}

/// Multiplies by 16, so that an offset in a page fills the low 16 bits.
fn shift_by_four(code: &mut Assembler, to: usize, from: usize) {
    code.load_address(to, scaled(from, 3));
    code.load_address(to, sum(to, to, 0));
}

/// Leaves the entry for `address` in `rax`, and 0 in `rcx` if its `tag` allows all `size` bytes.
fn find_entry(code: &mut Assembler, address: usize, size: usize, tag: u32) {
    // bswap eax; xchg al, ah; movzx eax, ax
    const HIGH_HALF_OF_EAX: &[u8] = &[0x0f, 0xc8, 0x86, 0xc4, 0x0f, 0xb7, 0xc0];
    const MOV_CX_0: &[u8] = &[0x66, 0xb9, 0, 0];
    shift_by_four(code, RAX, address);
    code.raw(HIGH_HALF_OF_EAX);
    code.load_address(RAX, scaled(RAX, 2));
    code.load(RCX, entry(tag));
    code.load_address(RCX, sum(address, RCX, size as i32 - 1));
    shift_by_four(code, RCX, RCX);
    code.raw(MOV_CX_0);
}

/// Goes to `leave` unless the `size` bytes at `live` are those of the shadow, which is `rax` away.
/// Then `live` points to the shadow.
fn compare_with_shadow(code: &mut Assembler, live: usize, size: usize, leave: u32) {
    const NOT_RAX: &[u8] = &[0x48, 0xf7, 0xd0];
    type Load = fn(&mut Assembler, usize, MemoryOperand);
    let loads: [(usize, Load); 4] = [
        (8, Assembler::load),
        (4, Assembler::load_dword),
        (2, Assembler::load_word),
        (1, Assembler::load_byte),
    ];
    code.load_address(RAX, sum(live, RAX, 0));
    code.spill(slot::SHADOW, RAX);
    let mut offset = 0;
    for (width, load) in loads {
        while offset + width <= size {
            if offset > 0 {
                code.reload(RAX, slot::SHADOW);
            }
            load(code, RCX, MemoryOperand::at(live, offset as i32));
            load(code, RAX, MemoryOperand::at(RAX, offset as i32));
            code.raw(NOT_RAX);
            code.load_address(RCX, sum(RCX, RAX, 1));
            jump_unless_zero(code, leave);
            offset += width;
        }
    }
    code.reload(live, slot::SHADOW);
}

/// These two test `rcx`.
fn jump_unless_zero(code: &mut Assembler, to: u32) {
    code.skip(JRCXZ, |code| {
        code.jump(None, to);
    });
}

/// Returns the jump, for [`Assembler::land`].
fn jump_if_zero(code: &mut Assembler) -> u32 {
    const JMP_SHORT: &[u8] = &[0xeb];
    let mut site = 0;
    code.raw(JRCXZ);
    code.raw(&[JMP_SHORT.len() as u8 + 1]);
    code.skip(JMP_SHORT, |code| site = code.jump(None, 0));
    site
}
