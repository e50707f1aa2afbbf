//! The variables that a branch would have written, had it gone the other way.
//!
//! That code never ran, so only what can be read off it counts: stores to the function's own frame,
//! and to globals, there or in a function that it calls.

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use rustc_hash::FxHashSet;
use ttd_replayer::session::Snapshot;
use ttd_replayer::transcript::{InstructionFlow, flow_of};
use ttd_trace_format::{Address, Span};

use super::Dependence;
use super::block::DecodedInstruction;
use super::code::{CodeOwner, SlicedCode};
use super::demand::Demand;
use super::function::SlicedFunction;
use super::walk::{BackwardWalk, BlockExecution};

const MOST_INSTRUCTIONS: usize = 400;
const LONGEST_PROLOGUE: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct SkippedStore {
    /// Its address then counts from that of the call's return address.
    is_local: bool,
    span: Span,
}

/// How far below the return address the stack pointer is in the function's body.
fn frame_size(function: &SlicedFunction) -> u64 {
    let opening = function
        .instructions()
        .take(LONGEST_PROLOGUE)
        .take_while(|it| flow_of(it) == InstructionFlow::Straight);
    let growth = |it: Instruction| match it.mnemonic() {
        Mnemonic::Push => 8,
        Mnemonic::Sub if it.op0_register() == Register::RSP => it.try_immediate(1).unwrap_or(0),
        _ => 0,
    };
    opening.map(growth).sum()
}

fn store_of(
    instruction: &Instruction,
    function: &SlicedFunction,
    factory: &mut InstructionInfoFactory,
) -> Option<SkippedStore> {
    let mut accesses = factory.info(instruction).used_memory().iter();
    let store = accesses.find(|it| matches!(it.access(), OpAccess::Write | OpAccess::ReadWrite))?;
    let below = match store.base() {
        _ if store.index() != Register::None || instruction.is_stack_instruction() => return None,
        _ if instruction.is_ip_rel_memory_operand() => None,
        Register::RBP if function.has_frame_pointer => Some(8),
        Register::RSP if !function.has_frame_pointer => Some(frame_size(function)),
        _ => return None,
    };
    let start = Address(store.displacement().wrapping_sub(below.unwrap_or(0)));
    Some(SkippedStore {
        is_local: below.is_some(),
        span: Span::new(start, store.memory_size().size() as u64),
    })
}

/// In the code from `way` on that runs only by leave of `branch`.
fn stores_behind(
    code: &mut SlicedCode,
    function: &SlicedFunction,
    branch: Address,
    way: Address,
    process: &Snapshot,
) -> Vec<SkippedStore> {
    let (mut factory, mut stores) = (InstructionInfoFactory::new(), FxHashSet::default());
    let (mut seen, mut pending) = (FxHashSet::from_iter([branch]), vec![way]);
    while let Some(address) = pending.pop().filter(|_| seen.len() < MOST_INSTRUCTIONS) {
        let is_governed = function.code.contains(address)
            && code
                .controlling_branches(function, address, process)
                .iter()
                .any(|it| seen.contains(it));
        let Some(instruction) = (is_governed && seen.insert(address))
            .then(|| function.instructions_from(address).next())
            .flatten()
        else {
            continue;
        };
        stores.extend(store_of(&instruction, function, &mut factory));
        let next = Address(instruction.next_ip());
        match flow_of(&instruction) {
            InstructionFlow::Conditional(target) => pending.extend([next, target]),
            InstructionFlow::Jump(target) => pending.push(target),
            InstructionFlow::Call(target) => {
                let callee = code.function_at(target, process);
                let theirs = callee
                    .instructions()
                    .take(MOST_INSTRUCTIONS)
                    .filter_map(|it| store_of(&it, &callee, &mut factory));
                stores.extend(theirs.filter(|it| !it.is_local));
                pending.extend((!callee.never_returns()).then_some(next));
            }
            InstructionFlow::Straight | InstructionFlow::IndirectCall => pending.push(next),
            _ => {}
        }
    }
    stores.into_iter().collect()
}

impl BackwardWalk {
    /// The closest demand on a byte that the branch's other way would have written.
    pub(super) fn demand_on_skipped_write(
        &mut self,
        visit: BlockExecution<'_>,
        op: &DecodedInstruction,
    ) -> Option<Demand> {
        let InstructionFlow::Conditional(target) = visit.block.ending else { return None };
        if !self.is_for_people || !matches!(self.author_of(visit, op), CodeOwner::Own(_)) {
            return None;
        }
        let was_taken = self.thread.next_pc == target;
        let other_way = if was_taken { visit.block.code.end() } else { target };
        let stores = op.skipped_stores[usize::from(was_taken)].get_or_init(|| {
            stores_behind(&mut self.code, &visit.block.function, op.pc, other_way, visit.process)
        });
        let mut wanted = Vec::new();
        for store in stores {
            let base = if store.is_local { self.thread.top.slot.0 } else { 0 };
            let span = Span::new(Address(store.span.start.0.wrapping_add(base)), store.span.length);
            if self.memory.may_hold(span) {
                self.memory.take(span, |offset, demand| wanted.push((span.start + offset, demand)));
            }
        }
        wanted.iter().for_each(|&(address, demand)| self.memory.add(Span::new(address, 1), demand));
        wanted
            .into_iter()
            .map(|it| it.1)
            .reduce(Demand::merge)
            .map(|it| it.through(Dependence::Skipped))
    }
}
