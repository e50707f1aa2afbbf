//! Unwinding code that has no call frame information, by looking at the code itself.

use super::call_frames::UnwindRules;
use crate::machine_code::only_returns;
use crate::target::read_word;
use crate::{Address, Program, Symbol, Target, TargetRegister};

const RT_SIGRETURN: [u8; 9] = [0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
const PUSH_RBP: u8 = 0x55;
const MOV_RBP_RSP: [u8; 3] = [0x48, 0x89, 0xe5];
const JUMP_THROUGH_RIP: [u8; 2] = [0xff, 0x25];

/// Where `ucontext_t` keeps the registers, and their order there.
const CONTEXT_REGISTERS_OFFSET: i64 = 40;
const CONTEXT_REGISTERS: [u8; 16] = [8, 9, 10, 11, 12, 13, 14, 15, 7, 6, 5, 3, 2, 0, 1, 4];

fn returning(base: TargetRegister, offset: i64) -> UnwindRules {
    UnwindRules::from_register(base, offset).saving(TargetRegister::Rip, -8)
}

/// For a bare signal trampoline, for code that has no frame just now, and for no code at all after
/// a call through a bad pointer. `interrupted` says that the frame stopped anywhere, and not at a call.
pub fn evident_rules(
    program: &Program,
    frame: &dyn Target,
    pc: Address,
    interrupted: bool,
) -> Option<UnwindRules> {
    let mut code = [0; 16];
    let length = (1..=code.len()).rev().find(|&length| frame.read(pc, &mut code[..length]));
    let code = &code[..length.unwrap_or(0)];
    if code.starts_with(&RT_SIGRETURN) {
        let registers =
            CONTEXT_REGISTERS.map(TargetRegister::General).into_iter().chain([TargetRegister::Rip]);
        let slots = registers.zip((CONTEXT_REGISTERS_OFFSET..).step_by(8));
        let start = UnwindRules {
            is_signal_frame: true,
            ..UnwindRules::from_register(TargetRegister::RSP, 0)
        };
        return Some(slots.fold(start, |rules, (register, offset)| rules.saving(register, offset)));
    }
    let is_entry = || {
        let is_linker_stub = |it: &Symbol| it.is_plt_stub() && code.starts_with(&JUMP_THROUGH_RIP);
        program.symbol_at(pc).is_some_and(|(symbol, offset)| {
            is_linker_stub(symbol) || offset == 0 && !symbol.linkage_name().contains(".cold")
        }) && was_just_called(frame)
    };
    let has_no_frame = interrupted && (code.is_empty() || only_returns(code) || is_entry());
    has_no_frame.then(|| returning(TargetRegister::RSP, 8))
}

/// Takes `rbp` to be a frame pointer. The other registers may have been changed.
pub fn likely_rules(frame: &dyn Target, pc: Address, interrupted: bool) -> UnwindRules {
    let mut next = [0; MOV_RBP_RSP.len()];
    if interrupted && frame.read(pc, &mut next) {
        if next == MOV_RBP_RSP {
            return returning(TargetRegister::RSP, 16).saving(TargetRegister::RBP, -16);
        }
        if next[0] == PUSH_RBP || was_just_called(frame) {
            return returning(TargetRegister::RSP, 8);
        }
    }
    let mut rules = returning(TargetRegister::RBP, 16).saving(TargetRegister::RBP, -16);
    rules.saved.extend([3, 12, 13, 14, 15].map(|number| (TargetRegister::General(number), None)));
    rules
}

/// Whether the top of the stack is an address just after a call.
fn was_just_called(frame: &dyn Target) -> bool {
    const CALL_DIRECT: u8 = 0xe8;
    let top =
        frame.register(TargetRegister::RSP).and_then(|rsp| read_word(frame, rsp as u64, 0).ok());
    let mut before = [0; 7];
    let Some(start) = top.map(|top| Address(top.wrapping_sub(7))) else { return false };
    frame.read(start, &mut before)
        && (before[2] == CALL_DIRECT
            || [0, 1, 3, 4, 5]
                .iter()
                .any(|&at| before[at] == 0xff && before[at + 1] & 0x38 == 0x10))
}
