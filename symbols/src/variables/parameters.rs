//! Parameters whose debug info names a place that does not hold them, or not yet.
//!
//! Compilers give one location for a whole function where it is true of most of it. And a caller
//! need not fill in a struct that it knows its callee never reads.

use std::ops::Range;

use gimli::constants as dw;
use iced_x86::{Instruction, Mnemonic, OpKind};

use super::abi;
use super::surroundings::Site;
use crate::dwarf::Language;
use crate::dwarf::die::Die;
use crate::machine::Op;
use crate::machine_code::{Listing, Registers, reads_and_writes, register_of};
use crate::operand::Operand;
use crate::place::Source;
use crate::{Fault, FileAddress, Register};

impl<'a> Site<'a> {
    /// As [`Site::operand`], for a parameter of the real function.
    pub fn parameter(&self, parameter: &Die<'a>) -> Operand {
        let described = self.operand(parameter);
        match self.doubt_about(&described) {
            Some(fault) => Operand::new(described.ty, Source::Missing(fault)),
            None => described,
        }
    }

    fn doubt_about(&self, parameter: &Operand) -> Option<Fault> {
        let function = self.function.as_ref()?;
        let used = Registers::from_iter(parameter.place.registers());
        if used.is_empty() || !self.is_in_prologue() && !function.is_optimised() {
            return None;
        }
        let listing = self.loaded.module.listing(self.pc)?;
        let (entry, here) = (listing.index_of(listing.entry)?, listing.index_around(self.pc.0)?);
        let start = listing.straight_from(entry);
        let (done, to_do) = start.split_at(here.wrapping_sub(entry).min(start.len()));
        let written =
            done.iter().fold(Registers::default(), |all, it| all.with(reads_and_writes(it).1));
        let passed = Register::ARGUMENTS.into_iter().chain((0..8).map(Register::Xmm));
        let filled = written.with(passed.chain([Register::RSP]).collect());
        let is_usual = function.inherited(dw::DW_AT_calling_convention).is_none();
        if !to_do.is_empty() && is_usual && !filled.includes(used) {
            return Some(Fault::InPrologue);
        }
        if !function.is_optimised() {
            return None;
        }

        let (base, offset) = match parameter.place.address()?.0[..] {
            [Op::Register(base)] => (base, 0),
            [Op::Register(base), Op::Offset(offset)] => (base, offset as i64),
            _ => return None,
        };
        let is_aggregate = parameter.ty.numeric().is_none();
        let Some(first) = self.offset_from_cfa(self.pc, base, offset) else {
            let is_pointer_passed =
                !to_do.is_empty() && !written.has(base) && base != Register::RSP;
            let is_unused = is_aggregate && is_pointer_passed && !listing.may_use_argument(base);
            return is_unused.then_some(Fault::OptimizedOut);
        };
        let bytes = first..first.checked_add_unsigned(parameter.ty.size().filter(|&it| it > 0)?)?;
        let named = |instruction: &Instruction| self.part_named_by(instruction, &bytes);
        if first >= 0 {
            // LLVM describes the pointer to such a value as the value.
            let is_pointer =
                function.unit.language() == Language::Rust && abi::may_go_by_pointer(&parameter.ty);
            let is_unused =
                || is_aggregate && !listing.instructions.iter().any(|it| named(it).is_some());
            return (is_pointer || is_unused()).then_some(Fault::OptimizedOut);
        }
        let is_store =
            |it: &&Instruction| it.op0_kind() == OpKind::Memory || it.mnemonic() == Mnemonic::Lea;
        let stored = Vec::from_iter(done.iter().filter(is_store).filter_map(named));
        let is_new = |part: Range<i64>| stored.iter().all(|it| !it.contains(&part.start));
        let is_incomplete = to_do.iter().filter(is_store).filter_map(named).any(is_new);
        (is_incomplete || listing.reachable(&[entry], |it| named(it).is_some())[here])
            .then_some(Fault::InPrologue)
    }

    /// `None` unless the CFA is counted from `base` there.
    fn offset_from_cfa(&self, pc: FileAddress, base: Register, offset: i64) -> Option<i64> {
        let (register, distance) =
            self.loaded.module.unwind_rules(pc, self.loaded.bias)?.simple_cfa?;
        (register == base).then(|| offset.wrapping_sub(distance))
    }

    /// The part of some bytes around the CFA that an instruction touches or takes the address of.
    fn part_named_by(&self, instruction: &Instruction, bytes: &Range<i64>) -> Option<Range<i64>> {
        let copies_pointer = instruction.mnemonic() == Mnemonic::Mov
            && instruction.op1_register() == iced_x86::Register::RSP;
        let (base, offset) = match copies_pointer {
            true => (Register::RSP, 0),
            false => (register_of(instruction.memory_base())?, instruction.memory_displacement64()),
        };
        let base = Some(base).filter(|it| matches!(*it, Register::RSP | Register::RBP))?;
        let start = self.offset_from_cfa(FileAddress(instruction.ip()), base, offset as i64)?;
        let named = match instruction.memory_size().size() as i64 {
            0 if bytes.contains(&start) => bytes.clone(),
            size => start.max(bytes.start)..start.saturating_add(size).min(bytes.end),
        };
        (!named.is_empty()).then_some(named)
    }
}

impl Listing {
    /// Whether a register may be read, or passed on, as it was at the function's entry.
    fn may_use_argument(&self, register: Register) -> bool {
        let entry = Vec::from_iter(self.index_of(self.entry));
        let reached = self.reachable(&entry, |it| reads_and_writes(it).1.has(register));
        let mut instructions =
            self.instructions.iter().zip(reached).filter(|(_, reached)| *reached);
        instructions.any(|(it, _)| reads_and_writes(it).0.has(register) || self.leaves_at(it))
    }
}
