//! Moves, arithmetic and branches. Each function gives `None` for an instruction that is not its own,
//! or that is about to fault, and writes nothing then.

use iced_x86::{FlowControl, Mnemonic, OpKind, Register};
use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_trace_format::Address;

use super::InstructionStep;
use super::flags::{CARRY, Flag, OVERFLOW};
use crate::path::DecisionKind;
use crate::term::{Term, TermOperator, mask};

/// The low and the high half of a product or a dividend.
fn accumulators(bits: u8) -> [Register; 2] {
    match bits {
        8 => [Register::AL, Register::AH],
        16 => [Register::AX, Register::DX],
        32 => [Register::EAX, Register::EDX],
        _ => [Register::RAX, Register::RDX],
    }
}

impl InstructionStep<'_> {
    pub(super) fn integer(&mut self) -> Option<()> {
        use Mnemonic::*;
        match self.instruction.mnemonic() {
            mnemonic @ (Mov | Movzx | Movsx | Movsxd) => {
                let (value, bits) = (self.read(1)?, self.width(0));
                let value = self.terms().resize(value, bits, matches!(mnemonic, Movsx | Movsxd));
                self.write(0, value)
            }
            Lea => {
                let (address, bits) = (self.effective_address()?, self.width(0));
                let address = self.terms().extract(address, 0, bits);
                self.write(0, address)
            }
            Cbw => self.extend(8, false),
            Cwde => self.extend(16, false),
            Cdqe => self.extend(32, false),
            Cwd => self.extend(16, true),
            Cdq => self.extend(32, true),
            Cqo => self.extend(64, true),
            Add | Sub | Cmp | Adc | Sbb | Inc | Dec | Neg | Xadd => self.sum(),
            And | Test => self.logic(TermOperator::And),
            Or => self.logic(TermOperator::Or),
            Xor => self.logic(TermOperator::Xor),
            Not => {
                let value = self.read_for_update(0)?;
                let value = self.terms().not(value);
                self.write(0, value)
            }
            Mul | Imul | Mulx => self.multiply(),
            Div => self.divide(false),
            Idiv => self.divide(true),
            Cmpxchg => self.compare_and_exchange(),
            _ => self.conditional().or_else(|| self.jump()),
        }
    }

    fn extend(&mut self, bits: u8, is_into_high_half: bool) -> Option<()> {
        let [low, high] = accumulators(bits);
        let value = self.register(low)?;
        let (register, value) = match is_into_high_half {
            true => {
                (high, self.terms().with(TermOperator::SignedShiftRight, value, (bits - 1).into()))
            }
            false => (accumulators(2 * bits)[0], self.terms().resize(value, 2 * bits, true)),
        };
        self.set(register, value)
    }

    fn sum(&mut self) -> Option<()> {
        use Mnemonic::*;
        let mnemonic = self.instruction.mnemonic();
        let first = if mnemonic == Cmp { self.read(0)? } else { self.read_for_update(0)? };
        let (a, b) = match mnemonic {
            Inc | Dec => (first, self.terms().like(first, 1)),
            Neg => (self.terms().like(first, 0), first),
            _ => (first, self.read(1)?),
        };
        let is_difference = matches!(mnemonic, Sub | Cmp | Sbb | Dec | Neg);
        let op = if is_difference { TermOperator::Sub } else { TermOperator::Add };
        let mut result = self.op(op, a, b);
        let carry_out = matches!(mnemonic, Adc | Sbb).then(|| {
            let (carry, bits) = (self.flag(CARRY), self.width(0));
            let [a, b, carry] = [a, b, carry].map(|it| self.terms().resize(it, bits + 1, false));
            let wide = self.op(op, a, b);
            let wide = self.op(op, wide, carry);
            result = self.terms().extract(wide, 0, bits);
            self.terms().bit(wide, bits)
        });
        self.set_flags(Flag::Sum { a, b, result, is_difference });
        carry_out.into_iter().for_each(|carry| self.give_flag(CARRY, carry));
        // The address of `xadd` may use the register that it changes.
        let is_in_memory = self.instruction.op0_kind() == OpKind::Memory;
        match mnemonic {
            Cmp => Some(()),
            Xadd if is_in_memory => self.write(0, result).and_then(|()| self.write(1, a)),
            Xadd => self.write(1, a).and_then(|()| self.write(0, result)),
            _ => self.write(0, result),
        }
    }

    fn logic(&mut self, op: TermOperator) -> Option<()> {
        let is_test = self.instruction.mnemonic() == Mnemonic::Test;
        let (a, b) =
            (if is_test { self.read(0)? } else { self.read_for_update(0)? }, self.read(1)?);
        let result = self.op(op, a, b);
        self.set_flags(Flag::Logic(result));
        if is_test { Some(()) } else { self.write(0, result) }
    }

    fn multiply(&mut self) -> Option<()> {
        let (mnemonic, count, bits) =
            (self.instruction.mnemonic(), self.instruction.op_count(), self.width(0));
        let ([low_register, high_register], is_signed) =
            (accumulators(bits), mnemonic == Mnemonic::Imul);
        let factors = match count {
            1 => [self.register(low_register)?, self.read(0)?],
            _ if mnemonic == Mnemonic::Mulx => [self.register(high_register)?, self.read(2)?],
            _ => [self.read(count - 2)?, self.read(count - 1)?],
        };
        let terms = self.terms();
        let [a, b] = factors.map(|it| terms.resize(it, 2 * bits, is_signed));
        let (wide, low) = (
            terms.binary(TermOperator::Mul, a, b),
            terms.binary(TermOperator::Mul, factors[0], factors[1]),
        );
        let (high, extended) =
            (terms.extract(wide, bits, bits), terms.resize(low, 2 * bits, is_signed));
        if mnemonic == Mnemonic::Mulx {
            return self.write(1, low).and_then(|()| self.write(0, high));
        }
        let least = if is_signed { (1 << (2 * bits - 1)) - (1 << (bits - 1)) } else { 0 };
        let is_small = terms
            .bounds(wide, is_signed)
            .iter()
            .all(|it| (least..=least + mask(bits)).contains(it));
        let fits = if is_small {
            terms.constant(1, 1)
        } else {
            terms.binary(TermOperator::Equal, wide, extended)
        };
        let overflows = terms.not(fits);
        self.set_flags(Flag::Given(overflows));
        [CARRY, OVERFLOW].into_iter().for_each(|flag| self.give_flag(flag, overflows));
        match count {
            1 => self.set(low_register, low).and_then(|()| self.set(high_register, high)),
            _ => self.write(0, low),
        }
    }

    /// That it does not fault is a branch like any other.
    fn divide(&mut self, is_signed: bool) -> Option<()> {
        let (divisor, bits) = (self.read(0)?, self.width(0));
        let registers = accumulators(bits);
        let (low, high) = (self.register(registers[0])?, self.register(registers[1])?);
        let it = &mut *self.context.it;
        let is_zero = it.terms.with(TermOperator::Equal, divisor, 0);
        it.decide(is_zero, DecisionKind::Branch(None));
        if it.terms.value(is_zero) == 1 {
            return Some(());
        }
        let terms = &mut it.terms;
        let filler = if is_signed {
            terms.with(TermOperator::SignedShiftRight, low, (bits - 1).into())
        } else {
            terms.like(low, 0)
        };
        let [quotient, remainder] = if is_signed {
            [TermOperator::SignedDiv, TermOperator::SignedRem]
        } else {
            [TermOperator::Div, TermOperator::Rem]
        };
        let (results, fits): ([Term; 2], Term) = if high == filler {
            let [is_least, is_minus_one] = [(low, mask(bits) / 2 + 1), (divisor, mask(bits))]
                .map(|(term, value)| terms.with(TermOperator::Equal, term, value));
            let overflows = terms.binary(TermOperator::And, is_least, is_minus_one);
            let overflows = terms.with(TermOperator::And, overflows, is_signed.into());
            ([quotient, remainder].map(|op| terms.binary(op, low, divisor)), terms.not(overflows))
        } else {
            let (dividend, divisor) = (
                terms.binary(TermOperator::Concat, high, low),
                terms.resize(divisor, 2 * bits, is_signed),
            );
            let wide = [quotient, remainder].map(|op| terms.binary(op, dividend, divisor));
            let results = wide.map(|it| terms.extract(it, 0, bits));
            let extended = terms.resize(results[0], 2 * bits, is_signed);
            (results, terms.binary(TermOperator::Equal, extended, wide[0]))
        };
        it.decide(fits, DecisionKind::Branch(None));
        if it.terms.value(fits) == 0 {
            return Some(());
        }
        self.set_flags(Flag::Given(results[0]));
        self.set(registers[0], results[0]).and_then(|()| self.set(registers[1], results[1]))
    }

    fn compare_and_exchange(&mut self) -> Option<()> {
        let accumulator = accumulators(self.width(0))[0];
        let (old, new, expected) =
            (self.read_for_update(0)?, self.read(1)?, self.register(accumulator)?);
        let (result, is_same) = (
            self.op(TermOperator::Sub, expected, old),
            self.op(TermOperator::Equal, expected, old),
        );
        self.set_flags(Flag::Sum { a: expected, b: old, result, is_difference: true });
        self.context.it.decide(is_same, DecisionKind::Branch(None));
        if self.terms().value(is_same) == 1 {
            self.write(0, new)
        } else {
            self.set(accumulator, old)
        }
    }

    fn conditional(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let is_jump = instruction.is_jcc_short_or_near();
        (is_jump || instruction.flow_control() == FlowControl::Next).then_some(())?;
        let holds = self.condition()?;
        if is_jump {
            let other = if self.terms().value(holds) == 1 {
                instruction.next_ip()
            } else {
                instruction.near_branch_target()
            };
            self.context.it.decide(holds, DecisionKind::Branch(Some(Address(other))));
            return Some(());
        }
        let value = match instruction.op_count() {
            1 => self.terms().resize(holds, 8, false),
            _ => {
                let (old, new) = (self.read(0)?, self.read(1)?);
                self.terms().choice(holds, new, old)
            }
        };
        self.write(0, value)
    }

    fn jump(&mut self) -> Option<()> {
        let instruction = self.instruction;
        let target = match instruction.flow_control() {
            FlowControl::IndirectBranch | FlowControl::IndirectCall => self.read(0)?,
            FlowControl::Return => self.context.load_at(self.context.cpu.stack_pointer(), 8)?,
            _ if instruction.mnemonic() == Mnemonic::Jrcxz => {
                let count = self.context.part(RegisterSlot::RCX, 0, 8);
                self.terms().with(TermOperator::Equal, count, 0)
            }
            _ => return None,
        };
        self.context.it.decide(target, DecisionKind::Jump);
        if instruction.flow_control() == FlowControl::IndirectCall {
            let slot = ttd_trace_format::Span::new(self.context.cpu.stack_pointer() - 8, 8);
            self.context.it.memory.clear(slot);
        }
        Some(())
    }
}
