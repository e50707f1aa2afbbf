//! The integer vector instructions with which libraries search and compare text.

use iced_x86::{EncodingKind, Mnemonic, Register};
use ttd_analysis::dataflow::instructions::RegisterSlot;

use super::InstructionStep;
use super::flags::{CARRY, Flag, OVERFLOW, SIGN, ZERO};
use crate::term::{Term, TermOperator, Terms};

#[derive(Clone, Copy)]
enum Lanewise {
    Plain(TermOperator),
    AndNot,
    /// All ones where it holds.
    Equal,
    Greater,
    /// By this order, and whether the greater is wanted.
    Extreme(TermOperator, bool),
}

/// What an instruction does to each lane, and the size of a lane. Those that only AVX-512 has are
/// left out.
fn lanewise(mnemonic: Mnemonic) -> Option<(Lanewise, u32)> {
    use Lanewise::*;
    use Mnemonic::*;
    Some(match mnemonic {
        Pand | Vpand | Andps | Vandps | Andpd | Vandpd => (Plain(TermOperator::And), 1),
        Por | Vpor | Orps | Vorps | Orpd | Vorpd => (Plain(TermOperator::Or), 1),
        Pxor | Vpxor | Xorps | Vxorps | Xorpd | Vxorpd => (Plain(TermOperator::Xor), 1),
        Pandn | Vpandn | Andnps | Vandnps | Andnpd | Vandnpd => (AndNot, 1),
        Paddb | Vpaddb => (Plain(TermOperator::Add), 1),
        Paddw | Vpaddw => (Plain(TermOperator::Add), 2),
        Paddd | Vpaddd => (Plain(TermOperator::Add), 4),
        Paddq | Vpaddq => (Plain(TermOperator::Add), 8),
        Psubb | Vpsubb => (Plain(TermOperator::Sub), 1),
        Psubw | Vpsubw => (Plain(TermOperator::Sub), 2),
        Psubd | Vpsubd => (Plain(TermOperator::Sub), 4),
        Psubq | Vpsubq => (Plain(TermOperator::Sub), 8),
        Pmullw | Vpmullw => (Plain(TermOperator::Mul), 2),
        Pmulld | Vpmulld => (Plain(TermOperator::Mul), 4),
        Pcmpeqb | Vpcmpeqb => (Equal, 1),
        Pcmpeqw | Vpcmpeqw => (Equal, 2),
        Pcmpeqd | Vpcmpeqd => (Equal, 4),
        Pcmpeqq | Vpcmpeqq => (Equal, 8),
        Pcmpgtb | Vpcmpgtb => (Greater, 1),
        Pcmpgtw | Vpcmpgtw => (Greater, 2),
        Pcmpgtd | Vpcmpgtd => (Greater, 4),
        Pcmpgtq | Vpcmpgtq => (Greater, 8),
        Pminub | Vpminub => (Extreme(TermOperator::Less, false), 1),
        Pminuw | Vpminuw => (Extreme(TermOperator::Less, false), 2),
        Pminud | Vpminud => (Extreme(TermOperator::Less, false), 4),
        Pmaxub | Vpmaxub => (Extreme(TermOperator::Less, true), 1),
        Pmaxuw | Vpmaxuw => (Extreme(TermOperator::Less, true), 2),
        Pmaxud | Vpmaxud => (Extreme(TermOperator::Less, true), 4),
        Pminsb | Vpminsb => (Extreme(TermOperator::SignedLess, false), 1),
        Pminsw | Vpminsw => (Extreme(TermOperator::SignedLess, false), 2),
        Pminsd | Vpminsd => (Extreme(TermOperator::SignedLess, false), 4),
        Pmaxsb | Vpmaxsb => (Extreme(TermOperator::SignedLess, true), 1),
        Pmaxsw | Vpmaxsw => (Extreme(TermOperator::SignedLess, true), 2),
        Pmaxsd | Vpmaxsd => (Extreme(TermOperator::SignedLess, true), 4),
        _ => return None,
    })
}

impl Terms {
    fn lane(&mut self, how: Lanewise, a: Term, b: Term) -> Term {
        let test = match how {
            Lanewise::Plain(op) => return self.binary(op, a, b),
            Lanewise::AndNot => {
                let inverse = self.not(a);
                return self.binary(TermOperator::And, inverse, b);
            }
            Lanewise::Extreme(order, wants_greater) => {
                let is_less = self.binary(order, a, b);
                return if wants_greater {
                    self.choice(is_less, b, a)
                } else {
                    self.choice(is_less, a, b)
                };
            }
            Lanewise::Equal => self.binary(TermOperator::Equal, a, b),
            Lanewise::Greater => self.binary(TermOperator::SignedLess, b, a),
        };
        self.resize(test, self.bits(a), true)
    }

    /// `op` is `And` or `Or`.
    fn fold(&mut self, op: TermOperator, tests: impl IntoIterator<Item = Term>) -> Term {
        let neutral = self.constant((op == TermOperator::And).into(), 1);
        tests.into_iter().fold(neutral, |all, test| self.binary(op, all, test))
    }

    /// For each byte of a C string, whether the string goes on that far.
    fn validity(&mut self, bytes: &[Term]) -> Vec<Term> {
        let mut goes_on = self.constant(1, 1);
        let valid = bytes.iter().map(|&byte| {
            let ends = self.with(TermOperator::Equal, byte, 0);
            let stays = self.not(ends);
            goes_on = self.binary(TermOperator::And, goes_on, stays);
            goes_on
        });
        valid.collect()
    }
}

impl InstructionStep<'_> {
    pub(super) fn vector(&mut self) -> Option<()> {
        let instruction = self.instruction;
        if instruction.mnemonic() == Mnemonic::Vzeroupper {
            (0..16).for_each(|number| {
                self.context.it.registers.clear(RegisterSlot::vector(number), 16, 16)
            });
            return Some(());
        }
        (instruction.encoding() != EncodingKind::EVEX).then_some(())?;
        let last = instruction.op_count().checked_sub(1).filter(|it| *it > 0)?;
        match instruction.mnemonic() {
            Mnemonic::Pmovmskb | Mnemonic::Vpmovmskb => self.signs(1),
            Mnemonic::Movmskps | Mnemonic::Vmovmskps => self.signs(4),
            Mnemonic::Movmskpd | Mnemonic::Vmovmskpd => self.signs(8),
            Mnemonic::Ptest | Mnemonic::Vptest => self.test(),
            Mnemonic::Pcmpistri | Mnemonic::Vpcmpistri => self.compare_strings(),
            Mnemonic::Pshufb | Mnemonic::Vpshufb => {
                let (bytes, choices) = (self.lanes(last - 1, 1)?, self.lanes(last, 1)?);
                let terms = self.terms();
                let shuffled = choices.iter().enumerate().map(|(lane, &choice)| {
                    let (index, is_cleared, zero) =
                        (terms.extract(choice, 0, 4), terms.bit(choice, 7), terms.constant(0, 8));
                    let byte = terms.table(index, 1, &bytes[lane & 16..][..16]);
                    terms.choice(is_cleared, zero, byte)
                });
                let shuffled = Vec::from_iter(shuffled);
                self.set_lanes(&shuffled)
            }
            mnemonic => {
                let (how, size) = lanewise(mnemonic)?;
                let (first, second) = (self.lanes(last - 1, size)?, self.lanes(last, size)?);
                let lanes = Vec::from_iter(
                    first.into_iter().zip(second).map(|(a, b)| self.terms().lane(how, a, b)),
                );
                self.set_lanes(&lanes)
            }
        }
    }

    fn signs(&mut self, size: u8) -> Option<()> {
        let (lanes, bits) = (self.lanes(1, size.into())?, self.width(0));
        let terms = self.terms();
        let signs = Vec::from_iter(lanes.into_iter().map(|it| terms.bit(it, 8 * size - 1)));
        let joined =
            signs.into_iter().reduce(|low, high| terms.binary(TermOperator::Concat, high, low))?;
        let result = terms.resize(joined, bits, false);
        self.write(0, result)
    }

    fn test(&mut self) -> Option<()> {
        let (first, second) = (self.lanes(0, 1)?, self.lanes(1, 1)?);
        let terms = self.terms();
        let [zero, carry] = [Lanewise::Plain(TermOperator::And), Lanewise::AndNot].map(|how| {
            let lanes =
                Vec::from_iter(first.iter().zip(&second).map(|(a, b)| terms.lane(how, *a, *b)));
            let empty =
                Vec::from_iter(lanes.into_iter().map(|it| terms.with(TermOperator::Equal, it, 0)));
            terms.fold(TermOperator::And, empty)
        });
        self.set_flags(Flag::Given(zero));
        self.give_flag(CARRY, carry);
        Some(())
    }

    /// `pcmpistri` on unsigned bytes, as `strspn` and its kin use it: any of a set, or each in turn.
    fn compare_strings(&mut self) -> Option<()> {
        let control = self.instruction.immediate8();
        let (is_each, polarity, wants_last) =
            (control & 8 != 0, control >> 4 & 3, control & 64 != 0);
        (control & 5 == 0).then_some(())?;
        let (set, text) = (self.lanes(0, 1)?, self.lanes(1, 1)?);
        let terms = self.terms();
        let (in_set, in_text) = (terms.validity(&set), terms.validity(&text));
        let mut results = Vec::new();
        for index in 0..16 {
            let others = if is_each { index..index + 1 } else { 0..16 };
            let matches = Vec::from_iter(others.map(|other| {
                let is_same = terms.binary(TermOperator::Equal, set[other], text[index]);
                terms.fold(TermOperator::And, [is_same, in_set[other], in_text[index]])
            }));
            let either = terms.binary(TermOperator::Or, in_set[index], in_text[index]);
            let both_ended = is_each.then(|| terms.not(either));
            let found = terms.fold(TermOperator::Or, matches.into_iter().chain(both_ended));
            let result = match polarity {
                1 => terms.not(found),
                3 => terms.binary(TermOperator::Xor, found, in_text[index]),
                _ => found,
            };
            results.push((result, index as u8));
        }
        let (any, first) =
            (terms.fold(TermOperator::Or, results.iter().map(|it| it.0)), results[0].0);
        if wants_last {
            results.reverse();
        }
        let none = terms.constant(16, 32);
        let index = terms.first_of(results.into_iter(), none);
        let [set_ends, text_ends] = [in_set[15], in_text[15]].map(|it| terms.not(it));
        self.set_flags(Flag::Given(any));
        [(ZERO, text_ends), (SIGN, set_ends), (OVERFLOW, first)]
            .into_iter()
            .for_each(|(flag, it)| self.give_flag(flag, it));
        self.set(Register::ECX, index)
    }
}
