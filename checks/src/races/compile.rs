//! Turns a passage into the accesses that the race check looks at.

use iced_x86::{
    Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register, UsedMemory,
};
use rustc_hash::FxHashMap;
use ttd_engine::transcript::Noted;
use ttd_engine::{is_repeated, reg};
use ttd_trace_format::Address;

use super::record::Action;
use super::trust::{Trust, TrustMap};
use crate::follow::{DecodedPassage, OperandAddress};

pub enum Extent {
    Fixed {
        address: OperandAddress,
        size: u16,
    },
    /// That of a repeated instruction, by the notes of its pointer before and after.
    Repeated {
        notes: [u16; 2],
        unit: u8,
    },
}

pub struct Operation {
    pub extent: Extent,
    pub action: Action,
    pub pc: Address,
}

pub struct Code {
    pub operations: Box<[Operation]>,
    /// Of its last instruction. `None` for code that only passes a call on.
    pub trust: Option<Trust>,
}

/// Whether the thread learns anything from an atomic update, given the instructions after it.
fn uses_result(update: &Instruction, later: &[(Instruction, Noted)]) -> bool {
    use Mnemonic::*;
    if !matches!(update.mnemonic(), Add | Sub | Inc | Dec | Or | And | Xor) {
        return true;
    }
    let decides = |it: &&Instruction| {
        it.rflags_read() != 0 || it.rflags_modified() != 0 || matches!(it.mnemonic(), Call | Ret)
    };
    match later.iter().map(|it| &it.0).find(decides) {
        // A reference count is checked for overflow in this way.
        Some(next) if update.mnemonic() == Inc && matches!(next.mnemonic(), Jle | Jg) => false,
        Some(next) => next.rflags_read() != 0,
        None => true,
    }
}

fn action_of(
    instruction: &Instruction,
    used: &UsedMemory,
    trust: Trust,
    later: &[(Instruction, Noted)],
) -> Option<Action> {
    let (reads, writes) = match used.access() {
        OpAccess::Read => (true, false),
        OpAccess::Write => (false, true),
        OpAccess::ReadWrite | OpAccess::ReadCondWrite => (true, true),
        OpAccess::CondRead if is_repeated(instruction) => (true, false),
        OpAccess::CondWrite if is_repeated(instruction) => (false, true),
        // A masked access may leave any of its bytes alone.
        _ => return None,
    };
    let is_on_stack = used.base() == Register::RSP;
    let is_push_or_pop = instruction.is_stack_instruction()
        && (is_on_stack || instruction.mnemonic() == Mnemonic::Leave);
    let is_locked = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg;
    let is_fence = is_locked
        && is_on_stack
        && instruction.op1_kind() != OpKind::Register
        && instruction.try_immediate(1).is_ok_and(|it| it == 0);
    let is_scalar = (1..=8).contains(&used.memory_size().size()) && !is_repeated(instruction);
    Some(match trust {
        Trust::Ignored | Trust::Loader => return None,
        _ if is_push_or_pop || is_fence || instruction.op_mask() != Register::None => return None,
        _ if is_locked && trust != Trust::Counting && uses_result(instruction, later) => {
            Action::AtomicUpdate
        }
        _ if is_locked => Action::BlindUpdate,
        Trust::CppLibrary => return None,
        Trust::Trusted if is_on_stack => return None,
        Trust::Trusted if writes => Action::TrustedStore,
        Trust::Trusted => Action::TrustedLoad,
        // LLVM makes one instruction of an atomic load and the store that follows it.
        Trust::Atomic if is_scalar && reads && writes => Action::AtomicUpdate,
        Trust::Atomic if is_scalar && writes => Action::AtomicStore,
        Trust::Atomic if is_scalar => Action::AtomicLoad,
        _ if is_scalar && !reads => Action::Store,
        _ if is_scalar && !writes => Action::Load,
        _ if writes => Action::Write,
        _ => Action::Read,
    })
}

fn extent_of(instruction: &Instruction, used: &UsedMemory, noted: &Noted) -> Option<Extent> {
    if is_repeated(instruction) {
        let register = if used.base() == Register::RDI { reg::RDI } else { reg::RSI };
        let notes = [noted.before[register]?, noted.after[register]?];
        return Some(Extent::Repeated { notes, unit: instruction.memory_size().size() as u8 });
    }
    let size = used.memory_size().size() as u16;
    Some(Extent::Fixed { address: OperandAddress::of(used, noted).filter(|_| size > 0)?, size })
}

/// `marked` has the instructions that the client has found to differ from the code around them.
pub fn compile(
    passage: &DecodedPassage,
    map: &TrustMap,
    marked: &FxHashMap<Address, Trust>,
    factory: &mut InstructionInfoFactory,
) -> Code {
    let start = passage.instructions.first().map_or(0, |it| it.0.ip());
    let trust_at =
        |pc: u64| map.at(passage.place.map(|(file, offset)| (file, offset + (pc - start))));
    let mut operations = Vec::new();
    for (index, (instruction, noted)) in passage.instructions.iter().enumerate() {
        let pc = Address(instruction.ip());
        for used in factory.info(instruction).used_memory() {
            let trust = match (marked.get(&pc), trust_at(pc.0)) {
                (Some(&trust), _) => trust,
                // The functions that make atomic accesses have local variables too.
                (_, Trust::Atomic) if matches!(used.base(), Register::RSP | Register::RBP) => {
                    Trust::Checked
                }
                (_, trust) => trust,
            };
            let action = action_of(instruction, used, trust, &passage.instructions[index + 1..]);
            operations.extend(action.and_then(|action| {
                Some(Operation { extent: extent_of(instruction, used, noted)?, action, pc })
            }));
        }
    }
    let is_stub = passage
        .instructions
        .iter()
        .all(|it| matches!(it.0.mnemonic(), Mnemonic::Jmp | Mnemonic::Push | Mnemonic::Endbr64));
    let trust = passage.instructions.last().map(|it| trust_at(it.0.ip()));
    let trust = trust.filter(|&trust| {
        trust != Trust::Loader && !(is_stub && matches!(trust, Trust::Trusted | Trust::Ignored))
    });
    Code { operations: operations.into(), trust }
}
