//! Shifts, and the instructions that count, test and rearrange bits.

use iced_x86::{Mnemonic, OpKind};

use super::InstructionStep;
use super::flags::{CARRY, Flag, OVERFLOW, PARITY, SIGN, ZERO};
use crate::term::{Term, TermOperator, Terms, mask};

impl Terms {
    /// The number of the first of some truth values that holds, or else `otherwise`.
    pub(super) fn first_of(
        &mut self,
        tests: impl DoubleEndedIterator<Item = (Term, u8)>,
        otherwise: Term,
    ) -> Term {
        tests.rfold(otherwise, |later, (test, number)| {
            let number = self.like(otherwise, number.into());
            self.choice(test, number, later)
        })
    }

    fn rotate_left(&mut self, value: Term, count: Term) -> Term {
        let bits = u128::from(self.bits(value));
        let count = self.with(TermOperator::And, count, bits - 1);
        let rest = self.negate(count);
        let rest = self.with(TermOperator::Add, rest, bits);
        let (high, low) = (
            self.binary(TermOperator::ShiftLeft, value, count),
            self.binary(TermOperator::ShiftRight, value, rest),
        );
        self.binary(TermOperator::Or, high, low)
    }

    /// The lowest `count` bits of `value`.
    fn keep_low(&mut self, value: Term, count: Term) -> Term {
        let ones = self.like(value, u128::MAX);
        let high = self.binary(TermOperator::ShiftLeft, ones, count);
        let low = self.not(high);
        self.binary(TermOperator::And, value, low)
    }
}

impl InstructionStep<'_> {
    pub(super) fn bits(&mut self) -> Option<()> {
        use Mnemonic::*;
        match self.instruction.mnemonic() {
            Shl | Sal | Shr | Sar | Rol | Ror | Shld | Shrd => self.shift(),
            mnemonic @ (Shlx | Shrx | Sarx | Rorx) => {
                let (value, count) = (self.read(1)?, self.count(2)?);
                let result = self.shifted(mnemonic, value, count);
                self.write(0, result)
            }
            Bt | Bts | Btr | Btc => self.test_bit(),
            Bsf | Bsr | Tzcnt | Lzcnt | Popcnt => self.count_bits(),
            Bswap | Movbe => {
                let (value, bits) = (self.read(self.instruction.op_count() - 1)?, self.width(0));
                let bytes = Vec::from_iter(
                    (0..bits / 8).map(|index| self.terms().extract(value, 8 * index, 8)),
                );
                let swapped = bytes
                    .into_iter()
                    .reduce(|high, low| self.op(TermOperator::Concat, high, low))?;
                self.write(0, swapped)
            }
            Andn | Blsi | Blsr | Blsmsk | Bzhi | Bextr => self.manipulate(),
            _ => None,
        }
    }

    /// As wide as the first operand, and masked as the processor does.
    fn count(&mut self, operand: u32) -> Option<Term> {
        let (count, bits) = (self.read(operand)?, self.width(0));
        let count = self.terms().resize(count, bits, false);
        Some(self.terms().with(TermOperator::And, count, if bits == 64 { 63 } else { 31 }))
    }

    fn shifted(&mut self, mnemonic: Mnemonic, value: Term, count: Term) -> Term {
        use Mnemonic::*;
        match mnemonic {
            Shl | Sal | Shlx | Shld => self.op(TermOperator::ShiftLeft, value, count),
            Shr | Shrx | Shrd => self.op(TermOperator::ShiftRight, value, count),
            Sar | Sarx => self.op(TermOperator::SignedShiftRight, value, count),
            Rol => self.terms().rotate_left(value, count),
            _ => {
                let count = self.terms().negate(count);
                self.terms().rotate_left(value, count)
            }
        }
    }

    fn shift(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (mnemonic, bits) = (self.instruction.mnemonic(), self.width(0));
        let (value, count) =
            (self.read_for_update(0)?, self.count(self.instruction.op_count() - 1)?);
        let mut result = self.shifted(mnemonic, value, count);
        if matches!(mnemonic, Shld | Shrd) {
            let (filler, rest) = (self.read(1)?, self.terms().negate(count));
            let rest = self.terms().with(TermOperator::Add, rest, bits.into());
            let filler = self.shifted(if mnemonic == Shld { Shr } else { Shl }, filler, rest);
            result = self.op(TermOperator::Or, result, filler);
        }
        let one_less = self.terms().with(TermOperator::Sub, count, 1);
        let (source, place) = match mnemonic {
            Rol => (result, 0),
            Ror => (result, bits - 1),
            _ => (
                self.shifted(mnemonic, value, one_less),
                if matches!(mnemonic, Shl | Sal | Shld) { bits - 1 } else { 0 },
            ),
        };
        let terms = self.terms();
        let (carry, signs) = (terms.bit(source, place), [value, result].map(|it| terms.sign(it)));
        // It is only defined for a count of 1.
        let (overflow, is_idle) = (
            terms.binary(TermOperator::Xor, signs[0], signs[1]),
            terms.with(TermOperator::Equal, count, 0),
        );
        let is_rotation = matches!(mnemonic, Rol | Ror);
        if terms.fixed(is_idle) == Some(0) {
            self.set_flags(Flag::Logic(result));
            self.give_flag(CARRY, carry);
            if self.terms().fixed(count).is_none_or(|count| count == 1) {
                self.give_flag(OVERFLOW, overflow);
            }
            return self.write(0, result);
        }
        // With a count of 0 the flags stay as they are.
        let mut flags = vec![(CARRY, carry), (OVERFLOW, overflow)];
        for index in [SIGN, ZERO, PARITY].into_iter().filter(|_| !is_rotation) {
            flags.push((index, self.flag_from(index, Flag::Logic(result))));
        }
        for (index, new) in flags {
            let old = self.flag(index);
            let flag = self.terms().choice(is_idle, old, new);
            self.give_flag(index, flag);
        }
        self.write(0, result)
    }

    fn test_bit(&mut self) -> Option<()> {
        let (mnemonic, bits) = (self.instruction.mnemonic(), self.width(0));
        // With a register, the number may reach beyond an operand in memory.
        (self.instruction.op0_kind() == OpKind::Register
            || self.instruction.op1_kind() != OpKind::Register)
            .then_some(())?;
        let (value, number) = (
            if mnemonic == Mnemonic::Bt { self.read(0)? } else { self.read_for_update(0)? },
            self.read(1)?,
        );
        let terms = self.terms();
        let (number, one) =
            (terms.with(TermOperator::And, number, (bits - 1).into()), terms.like(value, 1));
        let (moved, chosen) = (
            terms.binary(TermOperator::ShiftRight, value, number),
            terms.binary(TermOperator::ShiftLeft, one, number),
        );
        let (carry, others) = (terms.bit(moved, 0), terms.not(chosen));
        self.set_flags(Flag::Given(carry));
        let result = match mnemonic {
            Mnemonic::Bts => self.op(TermOperator::Or, value, chosen),
            Mnemonic::Btr => self.op(TermOperator::And, value, others),
            Mnemonic::Btc => self.op(TermOperator::Xor, value, chosen),
            _ => return Some(()),
        };
        self.write(0, result)
    }

    fn count_bits(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (mnemonic, bits) = (self.instruction.mnemonic(), self.width(0));
        let value = self.read(1)?;
        let terms = self.terms();
        let (is_zero, each) = (
            terms.with(TermOperator::Equal, value, 0),
            Vec::from_iter((0..bits).map(|index| (terms.bit(value, index), index))),
        );
        if matches!(mnemonic, Bsf | Bsr) {
            // A zero leaves all of the destination as it was, its upper half included.
            self.context.it.decide(is_zero, crate::path::DecisionKind::Branch(None));
        }
        let terms = self.terms();
        let all = terms.constant(
            if mnemonic == Bsr { 0 } else { (bits - u8::from(mnemonic == Bsf)).into() },
            8,
        );
        let count = match mnemonic {
            Bsf | Tzcnt => terms.first_of(each.into_iter(), all),
            Bsr => terms.first_of(each.into_iter().rev(), all),
            Lzcnt => terms
                .first_of(each.into_iter().rev().map(|(bit, index)| (bit, bits - 1 - index)), all),
            _ => {
                let ones =
                    Vec::from_iter(each.into_iter().map(|(bit, _)| terms.resize(bit, 8, false)));
                ones.into_iter().reduce(|sum, one| terms.binary(TermOperator::Add, sum, one))?
            }
        };
        let (result, is_none) =
            (terms.resize(count, bits, false), terms.with(TermOperator::Equal, count, 0));
        let is_skipped = matches!(mnemonic, Bsf | Bsr) && terms.value(is_zero) == 1;
        self.set_flags(Flag::Given(is_zero));
        if matches!(mnemonic, Tzcnt | Lzcnt) {
            self.give_flag(ZERO, is_none);
        }
        if is_skipped { Some(()) } else { self.write(0, result) }
    }

    fn manipulate(&mut self) -> Option<()> {
        use Mnemonic::*;
        let (mnemonic, bits, value) = (self.instruction.mnemonic(), self.width(0), self.read(1)?);
        let other = if self.instruction.op_count() == 3 {
            self.read(2)?
        } else {
            self.terms().with(TermOperator::Sub, value, 1)
        };
        let terms = self.terms();
        let is_zero = terms.with(TermOperator::Equal, value, 0);
        let mut field = |low: u8| {
            let byte = terms.extract(other, low, 8);
            terms.resize(byte, bits, false)
        };
        let fields = matches!(mnemonic, Bzhi | Bextr).then(|| [field(0), field(8)]);
        let (result, carry) = match (mnemonic, fields) {
            (Bzhi, Some([count, _])) => {
                let is_within = terms.with(TermOperator::Less, count, bits.into());
                (terms.keep_low(value, count), Some(terms.not(is_within)))
            }
            (_, Some([start, count])) => {
                let moved = terms.binary(TermOperator::ShiftRight, value, start);
                (terms.keep_low(moved, count), None)
            }
            (Andn, _) => {
                let inverse = terms.with(TermOperator::Xor, value, mask(bits));
                (terms.binary(TermOperator::And, inverse, other), None)
            }
            (Blsi, _) => {
                let negative = terms.negate(value);
                (terms.binary(TermOperator::And, value, negative), Some(terms.not(is_zero)))
            }
            _ => (
                terms.binary(
                    if mnemonic == Blsr { TermOperator::And } else { TermOperator::Xor },
                    value,
                    other,
                ),
                Some(is_zero),
            ),
        };
        self.set_flags(Flag::Logic(result));
        carry.into_iter().for_each(|carry| self.give_flag(CARRY, carry));
        self.write(0, result)
    }
}
