//! The variables of a Rust `async` body that was suspended and has been resumed.
//!
//! A future keeps only the variables that are used after an `await`. The others are described as
//! stack slots throughout their scope, though what a later poll finds there is junk.

use std::ops::Range;

use gimli::constants as dw;
use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use super::surroundings::VariableSite;
use super::{Local, VariableScope};
use crate::dwarf::Language;
use crate::dwarf::die::Die;
use crate::machine::{BinaryOperator, BytecodeOperation, ComparisonOperator, Numeric, Operations};
use crate::machine_code::{FunctionListing, register_of};
use crate::operand::Operand;
use crate::storage::PieceSource;
use crate::{Address, Bytecode, CodePoint, Frame, NoValue, Program, Target, TargetRegister, Value};

/// The states before this are `Unresumed`, `Returned` and `Panicked`. The rest are `await`s.
const FIRST_AWAIT: usize = 3;

struct SavedSlot {
    base: TargetRegister,
    bytes: Range<i64>,
}

impl SavedSlot {
    fn of(operand: &Operand) -> Option<SavedSlot> {
        let address = operand.place.address()?;
        let (base, start, rest) = match address.0[..] {
            [
                BytecodeOperation::Register(base),
                BytecodeOperation::Offset(offset),
                ref rest @ ..,
            ] => (base, offset as i64, rest),
            [BytecodeOperation::Register(base), ref rest @ ..] => (base, 0, rest),
            _ => return None,
        };
        let size = if rest.is_empty() { operand.ty.size().filter(|&size| size > 0)? } else { 8 };
        let bytes = start..start.checked_add_unsigned(size)?;
        matches!(base, TargetRegister::RSP | TargetRegister::RBP)
            .then_some(SavedSlot { base, bytes })
    }

    /// The bytes of it that an instruction reads, writes or takes the address of.
    fn part_named_by(&self, instruction: &Instruction) -> Option<Range<i64>> {
        let names_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        let start = instruction.memory_displacement64() as i64;
        let end = start.saturating_add(instruction.memory_size().size().max(1) as i64);
        let overlaps = start < self.bytes.end && self.bytes.start < end;
        let is_based = register_of(instruction.memory_base()) == Some(self.base);
        (names_memory && is_based && overlaps).then_some(start..end)
    }

    /// Whether the function sets it, and changes no byte of it afterwards.
    fn is_set_once(&self, listing: &FunctionListing) -> bool {
        let mut stores = Vec::new();
        for instruction in &listing.instructions {
            let Some(bytes) = self.part_named_by(instruction) else { continue };
            if instruction.mnemonic() == Mnemonic::Lea {
                stores.push(self.bytes.clone());
            } else if instruction.op0_kind() == OpKind::Memory
                && InstructionInfoFactory::new().info(instruction).op0_access() != OpAccess::Read
            {
                stores.push(bytes);
            }
        }
        stores.sort_by_key(|bytes| bytes.start);
        !stores.is_empty() && stores.is_sorted_by(|a, b| a.end <= b.start)
    }
}

/// The future whose body a function is.
fn future_of<'a>(site: &VariableSite<'a>, function: &Die<'a>) -> Option<Operand> {
    let parameter = function.children(&[dw::DW_TAG_formal_parameter]).into_iter().next()?;
    let pin = site.operand(&parameter);
    let future = pin.field(pin.ty.record()?.fields.first()?).target()?;
    (future.ty.record()?.discriminant.as_ref()?.name == "__state").then_some(future)
}

/// The line and the code of each `await`.
fn awaits(function: &Die<'_>) -> Vec<(Option<u64>, Vec<Range<u64>>)> {
    let blocks = function.descendants(&[dw::DW_TAG_lexical_block]);
    let of_await = |block: &Die<'_>| {
        let mut variables = block.children(&[dw::DW_TAG_variable]).into_iter();
        let awaitee = variables.find(|it| it.name().as_deref() == Some("__awaitee"))?;
        let line = awaitee.inherited(dw::DW_AT_decl_line)?.unsigned(dw::DW_AT_decl_line);
        Some((line, block.unit.code_ranges(&block.entry).collect()))
    };
    blocks.iter().filter_map(of_await).collect()
}

impl Program {
    /// Where each poll begins, if `name` is an `async fn`, or the body of one or of an `async` block.
    pub fn find_async_bodies(&self, name: &str) -> Vec<CodePoint> {
        let spellings =
            [("", "{async_"), ("::{{closure}}", "{async_fn"), ("::{closure#0}", "{async_fn")];
        let bodies = spellings.into_iter().flat_map(|(suffix, kind)| {
            let found = self.find_function(&format!("{name}{suffix}")).unwrap_or_default();
            let points = found.into_iter().filter(|it| !it.inlined).map(|it| it.after_prologue);
            points.filter(move |&point| {
                let function = VariableScope::new(self, point).blocks.pop();
                function.and_then(|it| it.name()).is_some_and(|name| name.starts_with(kind))
            })
        });
        bodies.collect()
    }

    /// For a point in such a body: code for the address of its future, and for whether that waits
    /// at an `await`.
    pub fn compile_future(&self, point: CodePoint) -> Option<[Bytecode; 2]> {
        let scope = VariableScope::new(self, point);
        let future = future_of(scope.site.as_ref()?, scope.blocks.last()?)?;
        let is_suspended = is_in_any(&future, FIRST_AWAIT..future.ty.record()?.variants.len());
        let address = future.place.address()?.convert(Numeric::WORD, Numeric::CELL);
        Some([address, is_suspended].map(Bytecode))
    }

    /// For a point in such a body: a test that it runs for the future at `address`, in that state.
    pub fn compile_future_test(
        &self,
        point: CodePoint,
        address: Address,
        state: FutureState,
    ) -> Option<Bytecode> {
        let scope = VariableScope::new(self, point);
        let future = future_of(scope.site.as_ref()?, scope.blocks.last()?)?;
        let wanted = Operations::constant(address.0);
        let is_it = Bytecode(future.place.address()?.compare(
            ComparisonOperator::Equal,
            Numeric::WORD,
            wanted,
        ));
        Some(match state {
            FutureState::Any => is_it,
            FutureState::Unstarted => is_it.and(Bytecode(is_in_any(&future, [0]))),
            FutureState::Finished => is_it.and(Bytecode(is_in_any(&future, 1..FIRST_AWAIT))),
        })
    }

    /// `None` unless a frame is that of such a body, and optimisation has not hidden its future.
    pub fn polled_future(&self, thread: &dyn Target, frame: &Frame) -> Option<PolledFuture> {
        frame.function.as_ref().filter(|name| name.contains('{') && !frame.inlined)?;
        let (scope, view) = (VariableScope::new(self, frame.point), self.view(thread, frame));
        let function = scope
            .blocks
            .last()
            .filter(|it| it.name().is_some_and(|name| name.starts_with("{async_")))?;
        let future = future_of(scope.site.as_ref()?, function)?.freeze(&view);
        let is_followable = !function.is_optimised() || function.has_only_frame_variables();
        let state = future.held_variant(&view).ok().filter(|_| is_followable)?;
        Some(PolledFuture {
            address: Address(future.place.address()?.as_constant()? as u64),
            arguments: (state == 0).then_some(Value(future)),
            is_suspended: state >= FIRST_AWAIT,
        })
    }
}

#[derive(Clone, Copy)]
pub enum FutureState {
    Any,
    /// It has not yet been suspended.
    Unstarted,
    Finished,
}

pub struct PolledFuture {
    /// It stays there from its first poll on.
    pub address: Address,
    /// Until it is first suspended, the future, whose children are what it was made with.
    pub arguments: Option<Value>,
    pub is_suspended: bool,
}

fn is_in_any(future: &Operand, states: impl IntoIterator<Item = usize>) -> Operations {
    let tests = states.into_iter().filter_map(|state| future.holds_variant(state));
    tests.fold(Operations::constant(false), |any, test| any.word(BinaryOperator::Or, test))
}

impl<'a> VariableScope<'a> {
    /// The variable as it can be trusted in any poll. `None` if the debug info is right as it is.
    pub(super) fn after_await(&self, local: &Local<'a>, described: &Operand) -> Option<Operand> {
        let (site, function) = (self.site.as_ref()?, self.blocks.last()?);
        let name = function.name().filter(|_| self.language() == Language::Rust)?;
        if !name.starts_with("{async_")
            || local.is_parameter() && local.block + 1 == self.blocks.len()
        {
            return None;
        }
        let (slot, listing) = (SavedSlot::of(described)?, site.loaded.module.listing(site.pc)?);
        let (entry, here) = (listing.index_of(listing.entry)?, listing.index_around(site.pc.0)?);
        let is_named = |instruction: &Instruction| slot.part_named_by(instruction).is_some();
        if !listing.reachable(&[entry], is_named)[here] {
            return None;
        }
        // Each poll stores the pointer to its captures afresh.
        if local.block + 1 == self.blocks.len() {
            return Some(Operand::new(
                described.ty.clone(),
                PieceSource::Missing(NoValue::InPrologue),
            ));
        }
        let awaits = awaits(function);
        // A variable that the future does not keep is not read after an `await`. So whatever names
        // its slot on the way from there sets it.
        let is_lost_at = |line: Option<u64>| {
            let is_known = awaits.iter().any(|it| it.0 == line);
            let code = awaits.iter().filter(|it| !is_known || it.0 == line).flat_map(|it| &it.1);
            let is_in_await = |it: &Instruction| code.clone().any(|code| code.contains(&it.ip()));
            let reached = listing.reachable(&[entry], is_in_await);
            let firsts = (0..reached.len())
                .filter(|&it| reached[it] && is_in_await(&listing.instructions[it]));
            let firsts = Vec::from_iter(firsts);
            firsts.is_empty() || listing.reachable(&firsts, is_named)[here]
        };
        let is_lost = match future_of(site, function) {
            Some(future) => {
                let states = &future.ty.record()?.variants;
                let suspended = FIRST_AWAIT..states.len();
                let mut lost = Vec::from_iter(suspended.filter(|&it| is_lost_at(states[it].line)));
                lost.first()?;
                // By then the state no longer says where this poll began.
                lost.extend(1..FIRST_AWAIT);
                is_in_any(&future, lost)
            }
            None => Operations::constant(true),
        };

        // An `async fn` begins by copying each argument out of the future, where it also stays.
        let mut outer =
            self.locals.iter().filter(|it| it.name == local.name && it.block > local.block);
        let argument = outer.next().filter(|it| it.block + 1 == self.blocks.len());
        let argument =
            argument.filter(|_| name.starts_with("{async_fn") && slot.is_set_once(&listing));
        let kept = argument.and_then(|it| site.operand(&it.die).place.address());
        let otherwise = kept.unwrap_or(Operations::fail(NoValue::OptimizedOut));
        let address = is_lost.choose(otherwise, described.place.address()?);
        Some(Operand { place: PieceSource::Memory(address).into(), ..described.clone() })
    }
}
