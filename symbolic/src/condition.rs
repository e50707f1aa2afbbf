//! The user's conditions as terms: the bytecode of an expression, run on terms in place of numbers.

use ttd_symbols::{
    BinaryOperator, Bytecode, BytecodeOperation as Instruction, ComparisonOperator, Numeric,
    TargetRegister, Unary,
};

use crate::term::{Term, TermOperator, Terms};

const CELL: u8 = 128;
/// Each `&&`, `||` and `?:` on input doubles the ways through the code.
const MOST_STEPS: usize = 100_000;

/// What an expression can read.
pub trait ConditionInputs {
    fn terms(&mut self) -> &mut Terms;
    fn register(&mut self, register: TargetRegister) -> Option<Term>;
    fn load(&mut self, address: Term, size: usize) -> Option<Term>;
}

/// Whether it holds. One that has no value does not. `None` if it uses what is not modelled, such as
/// floats or the comparison of texts.
pub fn truth(code: &Bytecode, surroundings: &mut dyn ConditionInputs) -> Option<Term> {
    Evaluator { code: code.operations(), surroundings, steps: 0 }.run(0, Vec::new())
}

struct Evaluator<'a> {
    code: &'a [Instruction],
    surroundings: &'a mut dyn ConditionInputs,
    steps: usize,
}

/// A cell as a number of that format, with whether it is signed.
fn number(terms: &mut Terms, cell: Term, format: Numeric) -> Option<(Term, bool)> {
    let Numeric::Integer { bits, signed } = format else { return None };
    Some((terms.extract(cell, 0, bits.clamp(1, CELL)), signed))
}

impl Evaluator<'_> {
    fn run(&mut self, mut next: usize, mut stack: Vec<Term>) -> Option<Term> {
        while let Some(instruction) = self.code.get(next) {
            (next, self.steps) = (next + 1, self.steps + 1);
            (self.steps < MOST_STEPS).then_some(())?;
            let terms = self.surroundings.terms();
            let never = terms.constant(0, 1);
            // What the rest is worth if `is_off` holds, and where to go on otherwise.
            let (is_off, otherwise) = match *instruction {
                Instruction::Jump(distance) => {
                    next = next.checked_add_signed(distance as isize)?;
                    continue;
                }
                Instruction::Fail(_) => return Some(never),
                Instruction::JumpIf(distance) => (
                    terms.with(TermOperator::Equal, stack.pop()?, 0),
                    Some(next.checked_add_signed(distance as isize)?),
                ),
                Instruction::Require(_) => (terms.with(TermOperator::Equal, stack.pop()?, 0), None),
                Instruction::CheckIndex => {
                    let [length, index] =
                        [stack.pop()?, *stack.last()?].map(|it| terms.extract(it, 0, 64));
                    let is_within = terms.binary(TermOperator::Less, index, length);
                    (terms.not(is_within), None)
                }
                Instruction::Load(size) => {
                    let address = terms.extract(stack.pop()?, 0, 64);
                    let Some(value) = self.surroundings.load(address, size.into()) else {
                        return Some(never);
                    };
                    stack.push(self.surroundings.terms().resize(value, CELL, false));
                    continue;
                }
                _ => {
                    self.step(instruction, &mut stack)?;
                    continue;
                }
            };
            let (off, on) = match otherwise {
                Some(target) => (Some(next), target),
                None => (None, next),
            };
            match (terms.fixed(is_off), off) {
                (Some(1), None) => return Some(never),
                (Some(1), Some(off)) => next = off,
                (Some(_), _) => next = on,
                (None, _) => {
                    let when_off = off.map_or(Some(never), |off| self.run(off, stack.clone()))?;
                    let when_on = self.run(on, stack)?;
                    return Some(self.surroundings.terms().choice(is_off, when_off, when_on));
                }
            }
        }
        let is_zero = self.surroundings.terms().with(TermOperator::Equal, stack.pop()?, 0);
        Some(self.surroundings.terms().not(is_zero))
    }

    fn step(&mut self, instruction: &Instruction, stack: &mut Vec<Term>) -> Option<()> {
        let terms = self.surroundings.terms();
        let result = match *instruction {
            Instruction::Constant(value) => terms.constant(value, CELL),
            Instruction::Register(register) => self.surroundings.register(register)?,
            Instruction::Offset(distance) => {
                let address = terms.extract(stack.pop()?, 0, 64);
                terms.with(TermOperator::Add, address, distance.into())
            }
            Instruction::Pick(depth) => *stack.iter().nth_back(depth.into())?,
            Instruction::Drop => return stack.pop().map(drop),
            Instruction::Swap => return stack.last_chunk_mut::<2>().map(|it| it.swap(0, 1)),
            Instruction::Rotate => return stack.last_chunk_mut::<3>().map(|it| it.rotate_right(1)),
            Instruction::Convert { from, to } => {
                let (value, is_signed) =
                    number(terms, stack.pop()?, from).filter(|_| !to.is_float())?;
                terms.resize(value, to.bits().clamp(1, CELL.into()) as u8, is_signed)
            }
            Instruction::Unary(operator, format) => {
                match (operator, number(terms, stack.pop()?, format)?.0) {
                    (Unary::Negate, value) => terms.negate(value),
                    (Unary::Complement, value) => terms.not(value),
                    (Unary::Absolute, _) => return None,
                }
            }
            Instruction::Binary(operator, format) => {
                let ((b, is_signed), (a, _)) =
                    (number(terms, stack.pop()?, format)?, number(terms, stack.pop()?, format)?);
                let either = |signed, unsigned| if is_signed { signed } else { unsigned };
                let op = match operator {
                    BinaryOperator::Add => TermOperator::Add,
                    BinaryOperator::Subtract => TermOperator::Sub,
                    BinaryOperator::Multiply => TermOperator::Mul,
                    BinaryOperator::Divide => either(TermOperator::SignedDiv, TermOperator::Div),
                    BinaryOperator::Remainder => either(TermOperator::SignedRem, TermOperator::Rem),
                    BinaryOperator::And => TermOperator::And,
                    BinaryOperator::Or => TermOperator::Or,
                    BinaryOperator::Xor => TermOperator::Xor,
                    BinaryOperator::ShiftLeft => TermOperator::ShiftLeft,
                    BinaryOperator::ShiftRight => {
                        either(TermOperator::SignedShiftRight, TermOperator::ShiftRight)
                    }
                };
                terms.binary(op, a, b)
            }
            Instruction::Compare(comparison, format) => {
                use ComparisonOperator::*;
                let ((b, is_signed), (a, _)) =
                    (number(terms, stack.pop()?, format)?, number(terms, stack.pop()?, format)?);
                let less = if is_signed { TermOperator::SignedLess } else { TermOperator::Less };
                let test = match comparison {
                    Equal | NotEqual => terms.binary(TermOperator::Equal, a, b),
                    Less | GreaterOrEqual => terms.binary(less, a, b),
                    Greater | LessOrEqual => terms.binary(less, b, a),
                };
                if matches!(comparison, Equal | Less | Greater) { test } else { terms.not(test) }
            }
            _ => return None,
        };
        stack.push(self.surroundings.terms().resize(result, CELL, false));
        Some(())
    }
}
