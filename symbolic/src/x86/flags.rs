//! The arithmetic flags. Nearly all are overwritten unread, so each only remembers where it is from.

use iced_x86::ConditionCode;

use super::InstructionStep;
use crate::term::{Term, TermOperator};

/// In the decoder's order.
pub const OVERFLOW: usize = 0;
pub const SIGN: usize = 1;
pub const ZERO: usize = 2;
const ADJUST: usize = 3;
pub const CARRY: usize = 4;
pub const PARITY: usize = 5;
/// Where each is in `rflags`.
pub const PLACES: [u8; 6] = [11, 7, 6, 4, 0, 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flag {
    /// The operands and the result. With `is_difference`, the second was subtracted.
    Sum {
        a: Term,
        b: Term,
        result: Term,
        is_difference: bool,
    },
    /// As a logical instruction sets it from its result.
    Logic(Term),
    Given(Term),
}

impl InstructionStep<'_> {
    /// Those that the instruction leaves undefined, or sets to a constant, keep their real values.
    pub(super) fn set_flags(&mut self, from: Flag) {
        let (modified, computed) =
            (self.instruction.rflags_modified(), self.instruction.rflags_written());
        let terms = match from {
            Flag::Sum { a, b, result, .. } => [a, b, result],
            Flag::Logic(term) | Flag::Given(term) => [term; 3],
        };
        let is_live = terms.iter().any(|it| self.context.it.terms.fixed(*it).is_none());
        for index in (0..PLACES.len()).filter(|index| modified >> index & 1 == 1) {
            self.context
                .it
                .registers
                .set_flag(index, (is_live && computed >> index & 1 == 1).then_some(from));
        }
    }

    pub(super) fn give_flag(&mut self, index: usize, term: Term) {
        let is_live = self.terms().fixed(term).is_none();
        self.context.it.registers.set_flag(index, is_live.then_some(Flag::Given(term)));
    }

    pub(super) fn flag(&mut self, index: usize) -> Term {
        match self.context.it.registers.flag(index) {
            Some(from) => self.flag_from(index, from),
            None => {
                let value = self.context.cpu.flags >> PLACES[index];
                self.terms().constant(value.into(), 1)
            }
        }
    }

    pub(super) fn flag_from(&mut self, index: usize, from: Flag) -> Term {
        let terms = self.terms();
        match (index, from) {
            (_, Flag::Given(term)) => terms.settled(term),
            (ZERO, Flag::Sum { a, b, is_difference: true, result })
                if terms.binary(TermOperator::Sub, a, b) == result =>
            {
                terms.binary(TermOperator::Equal, a, b)
            }
            (ZERO, Flag::Sum { result, .. } | Flag::Logic(result)) => {
                terms.with(TermOperator::Equal, result, 0)
            }
            (SIGN, Flag::Sum { result, .. } | Flag::Logic(result)) => terms.sign(result),
            (PARITY, Flag::Sum { result, .. } | Flag::Logic(result)) => {
                let even = terms.constant(1, 1);
                (0..8).fold(even, |parity, index| {
                    let bit = terms.bit(result, index);
                    terms.binary(TermOperator::Xor, parity, bit)
                })
            }
            (_, Flag::Logic(_)) => terms.constant(0, 1),
            (CARRY, Flag::Sum { a, b, is_difference: true, .. }) => {
                terms.binary(TermOperator::Less, a, b)
            }
            (CARRY, Flag::Sum { a, result, .. }) => terms.binary(TermOperator::Less, result, a),
            (ADJUST, Flag::Sum { a, b, result, .. }) => {
                let carries = terms.binary(TermOperator::Xor, a, b);
                let carries = terms.binary(TermOperator::Xor, carries, result);
                terms.bit(carries, 4)
            }
            (_, Flag::Sum { a, b, result, is_difference }) => {
                let [a, b, result] = [a, b, result].map(|it| terms.sign(it));
                let could = terms.binary(
                    if is_difference { TermOperator::Xor } else { TermOperator::Equal },
                    a,
                    b,
                );
                let did = terms.binary(TermOperator::Xor, a, result);
                terms.binary(TermOperator::And, could, did)
            }
        }
    }

    /// The operands, if these flags are all those of one plain subtraction or test.
    fn compared(&mut self, flags: &[usize]) -> Option<(Term, Term)> {
        let registers = &self.context.it.registers;
        match registers.flag(flags[0])? {
            from @ Flag::Sum { a, b, result, is_difference: true } => {
                let is_whole = flags.iter().all(|it| registers.flag(*it) == Some(from));
                let (difference, result) =
                    (self.op(TermOperator::Sub, a, b), self.terms().settled(result));
                (is_whole && difference == result).then_some((a, b))
            }
            _ => None,
        }
    }

    /// Whether the instruction's condition holds.
    pub(super) fn condition(&mut self) -> Option<Term> {
        use ConditionCode::*;
        let code = self.instruction.condition_code();
        let holds = match code {
            None => return Option::None,
            o | no => self.flag(OVERFLOW),
            b | ae => self.flag(CARRY),
            e | ne => self.flag(ZERO),
            s | ns => self.flag(SIGN),
            p | np => self.flag(PARITY),
            be | a => match self.compared(&[CARRY, ZERO]) {
                Some((left, right)) => self.at_most(TermOperator::Less, left, right),
                Option::None => self.either(CARRY),
            },
            l | ge => match self.compared(&[SIGN, OVERFLOW]) {
                Some((left, right)) => self.op(TermOperator::SignedLess, left, right),
                Option::None => self.is_negative(),
            },
            le | g => match self.compared(&[SIGN, OVERFLOW, ZERO]) {
                Some((left, right)) => self.at_most(TermOperator::SignedLess, left, right),
                Option::None => self.either(SIGN),
            },
        };
        Some(if matches!(code, no | ae | ne | ns | np | a | ge | g) {
            self.terms().not(holds)
        } else {
            holds
        })
    }

    fn at_most(&mut self, less: TermOperator, left: Term, right: Term) -> Term {
        let is_greater = self.op(less, right, left);
        self.terms().not(is_greater)
    }

    fn is_negative(&mut self) -> Term {
        let (sign, overflow) = (self.flag(SIGN), self.flag(OVERFLOW));
        self.op(TermOperator::Xor, sign, overflow)
    }

    /// Zero, or else the carry or the true sign.
    fn either(&mut self, index: usize) -> Term {
        let less = if index == CARRY { self.flag(CARRY) } else { self.is_negative() };
        let zero = self.flag(ZERO);
        self.op(TermOperator::Or, less, zero)
    }
}
