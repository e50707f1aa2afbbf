//! Unwinding code that has no call frame information: generated code, a bare signal trampoline, or
//! no code at all after a call through a bad pointer.

use super::call_frames::Rules;
use crate::target::read_word;
use crate::{Program, Register, RuntimeAddress, Target};

const RT_SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
const PUSH_RBP: u8 = 0x55;
const MOV_RBP_RSP: [u8; 3] = [0x48, 0x89, 0xe5];
const RET: u8 = 0xc3;

/// Where `ucontext_t` keeps the registers, and their order there.
const CONTEXT_REGISTERS_OFFSET: i64 = 40;
const CONTEXT_REGISTERS: [u8; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4];

/// `interrupted` says that the frame stopped anywhere, and not at a call.
pub fn rules(
    program: &Program,
    frame: &dyn Target,
    pc: RuntimeAddress,
    interrupted: bool,
) -> Rules {
    let mut code = [0; RT_SIGRETURN.len()];
    if frame.read(pc, &mut code) && code == RT_SIGRETURN {
        let registers = CONTEXT_REGISTERS.map(Register::General).into_iter().chain([Register::Rip]);
        let slots = registers.zip((CONTEXT_REGISTERS_OFFSET..).step_by(8));
        let start = Rules { is_signal_frame: true, ..Rules::from_register(Register::RSP, 0) };
        return slots.fold(start, |rules, (register, offset)| rules.saving(register, offset));
    }
    let returning = |base, offset| Rules::from_register(base, offset).saving(Register::Rip, -8);
    if interrupted {
        let mut next = [0; MOV_RBP_RSP.len()];
        if frame.read(pc, &mut next) && next == MOV_RBP_RSP {
            return returning(Register::RSP, 16).saving(Register::RBP, -16);
        }
        let is_readable = frame.read(pc, &mut next[..1]);
        if !is_readable || matches!(next[0], PUSH_RBP | RET) || was_just_called(program, frame) {
            return returning(Register::RSP, 8);
        }
    }
    returning(Register::RBP, 16).saving(Register::RBP, -16)
}

/// Whether the top of the stack is an address just after a call in known code.
fn was_just_called(program: &Program, frame: &dyn Target) -> bool {
    const CALL_DIRECT: u8 = 0xe8;
    let top = frame.register(Register::RSP).and_then(|rsp| read_word(frame, rsp as u64, 0).ok());
    let mut before = [0; 7];
    let Some(start) = top.map(|top| RuntimeAddress(top.wrapping_sub(7))) else { return false };
    program.unwind_rules(start).is_some()
        && frame.read(start, &mut before)
        && (before[2] == CALL_DIRECT
            || [0, 1, 3, 4, 5]
                .iter()
                .any(|&at| before[at] == 0xff && before[at + 1] & 0x38 == 0x10))
}
