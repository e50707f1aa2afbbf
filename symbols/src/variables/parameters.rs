//! Parameters whose debug info names a place that does not hold them, or not yet.
//!
//! Compilers give one location for a whole function where it is true of most of it. And a caller
//! need not fill in a struct that it knows its callee never reads.

use std::ops::Range;

use gimli::constants as dw;
use iced_x86::{Instruction, Mnemonic, OpKind};

use super::abi;
use super::surroundings::VariableSite;
use crate::dwarf::die::Die;
use crate::machine::BytecodeOperation;
use crate::machine_code::{FunctionListing, RegisterSet, reads_and_writes, register_of};
use crate::operand::Operand;
use crate::storage::{PieceSource, StoragePiece};
use crate::{FileAddress, NoValue, TargetRegister};

/// A function's code, as far as it has run at one instruction.
struct ExecutedCode<'l> {
    listing: &'l FunctionListing,
    entry: usize,
    here: usize,
    /// Of the straight-line code that it begins with.
    done: &'l [Instruction],
    to_do: &'l [Instruction],
}

fn written_by<'i>(instructions: impl Iterator<Item = &'i Instruction>) -> RegisterSet {
    instructions.fold(RegisterSet::default(), |all, it| all.with(reads_and_writes(it).1))
}

impl ExecutedCode<'_> {
    /// Whether some of the registers are still to get the value. `is_fixed` says that the location
    /// claims to hold throughout the function.
    fn has_yet_to_load(&self, registers: RegisterSet, is_fixed: bool) -> bool {
        let unwritten =
            registers.without(written_by(self.done.iter())).without(TargetRegister::RSP.into());
        let passed =
            TargetRegister::ARGUMENTS.into_iter().chain((0..8).map(TargetRegister::Xmm)).collect();
        let later = written_by(self.to_do.iter().filter(|it| it.mnemonic() != Mnemonic::Pop));
        let is_empty = !self.to_do.is_empty() && !unwritten.without(passed).is_empty();
        is_empty || is_fixed && !unwritten.within(later).is_empty()
    }
}

impl<'a> VariableSite<'a> {
    /// As [`VariableSite::operand`], for a parameter of the real function.
    pub fn parameter(&self, parameter: &Die<'a>) -> Operand {
        let mut operand = self.operand(parameter);
        self.remove_doubtful_parts(parameter, &mut operand);
        operand
    }

    fn remove_doubtful_parts(&self, parameter: &Die<'a>, operand: &mut Operand) -> Option<()> {
        let function = self.function.as_ref()?;
        let registers = RegisterSet::from_iter(operand.place.registers());
        if registers.is_empty() || !self.is_in_prologue() && !function.is_optimised() {
            return None;
        }
        let listing = &self.loaded.module.listing(self.pc)?;
        let (entry, here) = (listing.index_of(listing.entry)?, listing.index_around(self.pc.0)?);
        let start = listing.straight_from(entry);
        let (done, to_do) = start.split_at(here.wrapping_sub(entry).min(start.len()));
        let progress = ExecutedCode { listing, entry, here, done, to_do };
        let is_fixed = parameter.entry.attr(dw::DW_AT_location)?.exprloc_value().is_some();
        if progress.has_yet_to_load(registers, is_fixed) {
            operand.place = PieceSource::Missing(NoValue::InPrologue).into();
        } else if function.is_optimised() {
            let doubt = |piece: &StoragePiece| self.doubt_about(piece, operand, &progress);
            operand.place = operand.place.without(doubt);
        }
        Some(())
    }

    fn doubt_about(
        &self,
        piece: &StoragePiece,
        whole: &Operand,
        progress: &ExecutedCode<'_>,
    ) -> Option<NoValue> {
        let ExecutedCode { listing, entry, here, done, to_do } = *progress;
        let PieceSource::Memory(address) = &piece.source else { return None };
        let (base, offset) = match address.0[..] {
            [BytecodeOperation::Register(base)] => (base, 0),
            [BytecodeOperation::Register(base), BytecodeOperation::Offset(offset)] => {
                (base, offset as i64)
            }
            _ => return None,
        };
        let (module, is_aggregate) = (&self.loaded.module, whole.ty.numeric().is_none());
        let Some(first) = self.offset_from_cfa(self.pc, base, offset) else {
            let is_passed = !to_do.is_empty()
                && !written_by(done.iter()).has(base)
                && base != TargetRegister::RSP;
            let is_unused = is_aggregate && is_passed && !module.uses_argument(listing, base);
            return is_unused.then_some(NoValue::OptimizedOut);
        };
        let size = whole.ty.size()?.min(piece.length.div_ceil(8));
        let bytes = first..first.checked_add_unsigned(size).filter(|_| size > 0)?;
        let named = |instruction: &Instruction| self.part_named_by(instruction, &bytes);
        if first >= 0 {
            let function = self.function.as_ref()?;
            let is_pointer = whole.place.address().is_some()
                && abi::may_be_misdescribed(module, function, &whole.ty);
            let is_unused =
                || is_aggregate && listing.instructions.iter().all(|it| named(it).is_none());
            return (is_pointer || is_unused()).then_some(NoValue::OptimizedOut);
        }
        let is_store =
            |it: &&Instruction| it.op0_kind() == OpKind::Memory || it.mnemonic() == Mnemonic::Lea;
        let stored = Vec::from_iter(done.iter().filter(is_store).filter_map(named));
        let is_new = |part: Range<i64>| stored.iter().all(|it| !it.contains(&part.start));
        let is_incomplete = to_do.iter().filter(is_store).filter_map(named).any(is_new);
        (is_incomplete || listing.reachable(&[entry], |it| named(it).is_some())[here])
            .then_some(NoValue::InPrologue)
    }

    /// `None` unless the CFA is counted from `base` there.
    fn offset_from_cfa(&self, pc: FileAddress, base: TargetRegister, offset: i64) -> Option<i64> {
        let (register, distance) =
            self.loaded.module.unwind_rules(pc, self.loaded.bias)?.simple_cfa?;
        (register == base).then(|| offset.wrapping_sub(distance))
    }

    /// The part of some bytes around the CFA that an instruction touches or takes the address of.
    fn part_named_by(&self, instruction: &Instruction, bytes: &Range<i64>) -> Option<Range<i64>> {
        let copies_pointer = instruction.mnemonic() == Mnemonic::Mov
            && instruction.op1_register() == iced_x86::Register::RSP;
        let (base, offset) = match copies_pointer {
            true => (TargetRegister::RSP, 0),
            false => (register_of(instruction.memory_base())?, instruction.memory_displacement64()),
        };
        let base =
            Some(base).filter(|it| matches!(*it, TargetRegister::RSP | TargetRegister::RBP))?;
        let start = self.offset_from_cfa(FileAddress(instruction.ip()), base, offset as i64)?;
        let named = match instruction.memory_size().size() as i64 {
            0 if bytes.contains(&start) => bytes.clone(),
            size => start.max(bytes.start)..start.saturating_add(size).min(bytes.end),
        };
        (!named.is_empty()).then_some(named)
    }
}
