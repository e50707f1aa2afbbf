//! Reads and writes registers and memory as terms.

use iced_x86::{EncodingKind, OpKind, Register};
use ttd_analysis::dataflow::instructions::{DataPart, RegisterSlot};
use ttd_trace_format::Address;

use super::shadow::{Byte, REGISTER_BYTES};
use super::{InstructionContext, InstructionStep, Interpreter};
use crate::path::DecisionKind;
use crate::term::{InputVariable, Term, TermOperator, TermShape, Terms};

/// A load with more possible addresses than this is pinned to the one that it had.
const LARGEST_TABLE: u128 = 512;

impl Interpreter {
    /// The bytes of a term. High ones that its range fixes are plain.
    pub fn split(&mut self, term: Term) -> impl Iterator<Item = Byte> + use<> {
        let [least, most] = self.terms.bounds(term, false);
        (0..self.terms.bits(term) / 8).map(move |index| {
            match least >> (8 * index) == most >> (8 * index) {
                true => Byte::PLAIN,
                false => Byte::new(term, index),
            }
        })
    }

    pub fn store(&mut self, address: Address, term: Term) {
        (0..)
            .zip(self.split(term))
            .for_each(|(offset, byte)| self.memory.set(address + offset, byte));
    }

    pub fn set_register(&mut self, slot: RegisterSlot, offset: u32, term: Term) {
        (offset..)
            .zip(self.split(term))
            .for_each(|(index, byte)| self.registers.set(slot, index, byte));
    }

    /// From up to 16 bytes, the lowest first, with the values that the machine has for them.
    pub fn join(&mut self, bytes: &[Byte], actual: &[u8]) -> Term {
        let follows =
            |a: &Byte, b: &Byte| a.get().map(|(term, index)| (term, index + 1)) == b.get();
        let (mut whole, mut at) = (None, 0);
        for run in bytes.chunk_by(follows) {
            let value = actual[at..at + run.len()]
                .iter()
                .rfold(0, |value, &it| value << 8 | u128::from(it));
            let bits = 8 * run.len() as u8;
            let piece = run[0].get().map(|(term, index)| {
                let term = self.terms.refreshed(term);
                self.terms.extract(term, 8 * index, bits)
            });
            if piece.is_some_and(|it| self.terms.value(it) != value) {
                self.approximations.note("a value that changed unseen");
            }
            let piece = piece.filter(|it| self.terms.value(*it) == value);
            let piece = piece.unwrap_or_else(|| self.terms.constant(value, bits));
            whole = Some(
                whole.map_or(piece, |low| self.terms.binary(TermOperator::Concat, piece, low)),
            );
            at += run.len();
        }
        whole.unwrap_or_else(|| self.terms.constant(0, 8))
    }

    fn note_use(&mut self, byte: Byte) {
        let Some((mut term, _)) = byte.get() else { return };
        if let TermShape::Choice(test, input, _) = self.terms.shape(term)
            && self.terms.value(test) == 1
        {
            term = input;
        }
        if let TermShape::Variable(InputVariable::Byte { source, index }) = self.terms.shape(term)
            && let Some(used) = self.used.get_mut(usize::from(source))
        {
            *used = (*used).max(index as usize + 1);
        }
    }
}

impl InstructionContext<'_> {
    /// Up to 16 bytes of a general or a vector register.
    pub fn part(&mut self, slot: RegisterSlot, offset: u32, length: u32) -> Term {
        let mut actual = [0; 64];
        match slot.is_general() {
            true => {
                actual[..8].copy_from_slice(&self.cpu.general[usize::from(slot.0)].to_le_bytes())
            }
            false => actual = self.cpu.vector(usize::from(slot.0) - 16),
        }
        let bytes = Vec::from_iter(
            (offset..offset + length).map(|index| self.it.registers.get(slot, index)),
        );
        self.it.join(&bytes, &actual[offset as usize..])
    }

    pub fn pin_register(&mut self, slot: RegisterSlot, kind: DecisionKind) {
        let term = self.part(slot, 0, 8);
        self.it.decide(term, kind);
        self.it.registers.clear(slot, 0, 8);
    }

    /// `None` if it cannot be read.
    pub fn load_at(&mut self, address: Address, size: usize) -> Option<Term> {
        let mut actual = [0; 16];
        self.target.read(address, actual.get_mut(..size)?).then_some(())?;
        let bytes =
            Vec::from_iter((0..size as u64).map(|offset| self.it.memory.get(address + offset)));
        Some(self.it.join(&bytes, &actual))
    }

    pub fn pinned(&mut self, address: Term) -> Address {
        self.it.decide(address, DecisionKind::Pin);
        Address(self.it.terms.value(address) as u64)
    }

    /// A choice among all that the address could find, if that is not too much.
    pub fn load(&mut self, address: Term, size: usize) -> Option<Term> {
        let range = self.it.terms.range(address);
        if !range.is_point() && range.count() <= LARGEST_TABLE {
            let first = self.it.terms.value(address).wrapping_sub(range.below);
            let addresses = (0..range.count())
                .map(|index| Address(first.wrapping_add(index * range.step) as u64));
            if let Some(entries) =
                addresses.map(|it| self.load_at(it, size)).collect::<Option<Vec<_>>>()
            {
                let offset = self.it.terms.with(TermOperator::Sub, address, first);
                let bits = 128 - (range.below + range.above).leading_zeros() as u8;
                let offset = self.it.terms.extract(offset, 0, bits);
                return Some(self.it.terms.table(offset, range.step, &entries));
            }
        }
        let address = self.pinned(address);
        self.load_at(address, size)
    }
}

impl InstructionStep<'_> {
    pub(super) fn terms(&mut self) -> &mut Terms {
        &mut self.context.it.terms
    }

    pub(super) fn op(&mut self, op: TermOperator, a: Term, b: Term) -> Term {
        self.terms().binary(op, a, b)
    }

    pub(super) fn register(&mut self, register: Register) -> Option<Term> {
        let part = DataPart::of(register).filter(|_| register.is_gpr())?;
        Some(self.context.part(part.slot()?, part.offset, part.length))
    }

    pub(super) fn set(&mut self, register: Register, term: Term) -> Option<()> {
        let part = DataPart::of(register).filter(|_| register.is_gpr())?;
        match part.slot()? {
            RegisterSlot::RSP => self.context.it.decide(term, DecisionKind::Pin),
            slot => {
                self.context.it.registers.clear(slot, 4, if part.length == 4 { 4 } else { 0 });
                self.context.it.set_register(slot, part.offset, term);
            }
        }
        Some(())
    }

    /// Of the explicit memory operand, without the base of its segment.
    pub(super) fn effective_address(&mut self) -> Option<Term> {
        let instruction = self.instruction;
        let (base, index) = (instruction.memory_base(), instruction.memory_index());
        let bits = if base.is_gpr32() || index.is_gpr32() { 32 } else { 64 };
        let mut sum = self.terms().constant(instruction.memory_displacement64().into(), bits);
        for (register, scale) in [(base, 1), (index, instruction.memory_index_scale())] {
            if register != Register::None && !register.is_ip() {
                let term =
                    self.register(register).filter(|it| self.context.it.terms.bits(*it) == bits)?;
                let term = self.terms().with(TermOperator::Mul, term, scale.into());
                sum = self.op(TermOperator::Add, sum, term);
            }
        }
        Some(self.terms().resize(sum, 64, false))
    }

    pub(super) fn address(&mut self) -> Option<Term> {
        let (offset, base) = (
            self.effective_address()?,
            self.context.cpu.value_of(self.instruction.memory_segment())?,
        );
        Some(self.terms().with(TermOperator::Add, offset, base.into()))
    }

    /// The width of an operand.
    pub(super) fn width(&self, operand: u32) -> u8 {
        let size = match self.instruction.op_kind(operand) {
            OpKind::Register => self.instruction.op_register(operand).size(),
            _ => self.instruction.memory_size().size(),
        };
        8 * size.min(16) as u8
    }

    /// An immediate is as wide as the first operand.
    pub(super) fn read(&mut self, operand: u32) -> Option<Term> {
        match self.instruction.op_kind(operand) {
            OpKind::Register => self.register(self.instruction.op_register(operand)),
            OpKind::Memory => {
                let (address, size) = (self.address()?, usize::from(self.width(operand) / 8));
                let start = Address(self.terms().value(address) as u64);
                (0..size as u64).for_each(|it| {
                    self.context.it.note_use(self.context.it.memory.get(start + it))
                });
                self.context.load(address, size)
            }
            _ => {
                let (value, bits) = (self.instruction.try_immediate(operand).ok()?, self.width(0));
                Some(self.terms().constant(value.into(), bits))
            }
        }
    }

    /// For an operand that is then written, whose address will be pinned anyway.
    pub(super) fn read_for_update(&mut self, operand: u32) -> Option<Term> {
        if self.instruction.op_kind(operand) == OpKind::Memory {
            let address = self.address()?;
            self.context.pinned(address);
        }
        self.read(operand)
    }

    pub(super) fn write(&mut self, operand: u32, term: Term) -> Option<()> {
        if self.instruction.op_kind(operand) == OpKind::Register {
            return self.set(self.instruction.op_register(operand), term);
        }
        let address = self.address()?;
        let address = self.context.pinned(address);
        self.context.it.store(address, term);
        Some(())
    }

    /// The elements of a vector operand, of `size` bytes each.
    pub(super) fn lanes(&mut self, operand: u32, size: u32) -> Option<Vec<Term>> {
        if self.instruction.op_kind(operand) == OpKind::Memory {
            let (address, length) = (self.address()?, self.instruction.memory_size().size() as u64);
            let start = self.context.pinned(address);
            let offsets = (0..length).step_by(size as usize);
            return offsets.map(|it| self.context.load_at(start + it, size as usize)).collect();
        }
        let register = self.instruction.op_register(operand);
        let part = DataPart::of(register).filter(|_| register.is_xmm() || register.is_ymm())?;
        let (slot, offsets) = (part.slot()?, (0..part.length).step_by(size as usize));
        Some(offsets.map(|offset| self.context.part(slot, offset, size)).collect())
    }

    pub(super) fn set_lanes(&mut self, lanes: &[Term]) -> Option<()> {
        let slot = DataPart::of(self.instruction.op0_register())?.slot()?;
        if self.instruction.encoding() != EncodingKind::Legacy {
            self.context.it.registers.clear(slot, 0, REGISTER_BYTES as u32);
        }
        for (index, &lane) in (0..).zip(lanes) {
            let size = u32::from(self.terms().bits(lane) / 8);
            self.context.it.set_register(slot, index * size, lane);
        }
        Some(())
    }
}
