//! Builds terms in their simplest form. Machine code takes values apart and puts them together all
//! the time, and most of that cancels.

use super::{Op, Shape, Term, Terms, mask};

impl Terms {
    pub fn not(&mut self, a: Term) -> Term {
        match self.shape(a) {
            Shape::Not(inner) => self.settled(inner),
            _ => self.build(Shape::Not(a), self.bits(a)),
        }
    }

    pub fn negate(&mut self, a: Term) -> Term {
        let zero = self.like(a, 0);
        self.binary(Op::Sub, zero, a)
    }

    /// With a constant as the second operand.
    pub fn with(&mut self, op: Op, a: Term, constant: u128) -> Term {
        let b = self.like(a, constant);
        self.binary(op, a, b)
    }

    pub fn bit(&mut self, a: Term, index: u8) -> Term {
        self.extract(a, index, 1)
    }

    pub fn sign(&mut self, a: Term) -> Term {
        self.with(Op::SignedLess, a, 0)
    }

    /// Cut or extended to a width.
    pub fn resize(&mut self, a: Term, bits: u8, is_signed: bool) -> Term {
        let own = self.bits(a);
        if bits <= own {
            return self.extract(a, 0, bits);
        }
        match self.shape(a) {
            Shape::SignExtend(inner) if is_signed => self.resize(inner, bits, true),
            _ if is_signed && self.bounds(a, false)[1] > mask(own) / 2 => {
                self.build(Shape::SignExtend(a), bits)
            }
            _ => {
                let zeros = self.constant(0, bits - own);
                self.binary(Op::Concat, zeros, a)
            }
        }
    }

    pub fn extract(&mut self, a: Term, low: u8, bits: u8) -> Term {
        let end = low + bits;
        match self.shape(a) {
            _ if bits == self.bits(a) || self.fixed(a).is_some() => match self.fixed(a) {
                Some(value) => self.constant(value >> low, bits),
                None => a,
            },
            Shape::Extract(inner, start) => self.extract(inner, start + low, bits),
            Shape::Binary(Op::Concat, high, rest) => match self.bits(rest) {
                border if end <= border => self.extract(rest, low, bits),
                border if low >= border => self.extract(high, low - border, bits),
                border => {
                    let (high, rest) = (
                        self.extract(high, 0, end - border),
                        self.extract(rest, low, border - low),
                    );
                    self.binary(Op::Concat, high, rest)
                }
            },
            Shape::SignExtend(inner) => {
                let start = low.min(self.bits(inner) - 1);
                let part = self.extract(inner, start, bits.min(self.bits(inner) - start));
                self.resize(part, bits, true)
            }
            _ => self.build(Shape::Extract(a, low), bits),
        }
    }

    pub fn choice(&mut self, test: Term, a: Term, b: Term) -> Term {
        let (a, b) = (self.settled(a), self.settled(b));
        match (self.fixed(test), self.shape(test)) {
            (Some(holds), _) => {
                if holds == 1 {
                    a
                } else {
                    b
                }
            }
            _ if a == b => a,
            (_, Shape::Not(inner)) => self.choice(inner, b, a),
            _ if self.bits(a) == 1 && (self.fixed(a), self.fixed(b)) == (Some(1), Some(0)) => test,
            _ if self.bits(a) == 1 && (self.fixed(a), self.fixed(b)) == (Some(0), Some(1)) => {
                self.not(test)
            }
            _ => self.build(Shape::Choice(test, a, b), self.bits(a)),
        }
    }

    /// Settled, and without a choice that the path has made since it was built.
    pub fn refreshed(&mut self, term: Term) -> Term {
        if let Shape::Choice(test, a, b) = self.shape(term)
            && let Shape::Binary(op @ (Op::Less | Op::Equal), left, right) = self.shape(test)
            && let test = self.binary(op, left, right)
            && let Some(holds) = self.fixed(test)
        {
            return self.settled(if holds == 1 { a } else { b });
        }
        self.settled(term)
    }

    pub fn binary(&mut self, op: Op, a: Term, b: Term) -> Term {
        let (a, b) = (self.settled(a), self.settled(b));
        let commutes = matches!(op, Op::Add | Op::Mul | Op::And | Op::Or | Op::Xor | Op::Equal);
        let (a, b) = if commutes && self.fixed(a).is_some() { (b, a) } else { (a, b) };
        let simpler = match (op, self.fixed(b)) {
            _ if self.fixed(a).is_some() && self.fixed(b).is_some() => None,
            (Op::Concat, _) => self.joined(a, b),
            (Op::Div | Op::Rem | Op::SignedDiv | Op::SignedRem, _) => {
                self.narrow_division(op, a, b)
            }
            (_, Some(constant)) => self.folded(op, a, constant),
            (Op::And | Op::Or, _) if a == b => Some(a),
            (Op::Sub | Op::Xor, _) if a == b => Some(self.like(a, 0)),
            (Op::Equal | Op::Less | Op::SignedLess, _) if a == b => {
                Some(self.constant((op == Op::Equal).into(), 1))
            }
            (Op::Add | Op::Sub, _) => self.reassociated(op, a, b),
            _ => None,
        };
        let bits = match op {
            Op::Equal | Op::Less | Op::SignedLess => 1,
            Op::Concat => self.bits(a) + self.bits(b),
            _ => self.bits(a),
        };
        simpler.unwrap_or_else(|| self.build(Shape::Binary(op, a, b), bits))
    }

    /// A term, as another plus a constant.
    fn offset(&self, term: Term) -> (Term, u128) {
        match self.shape(term) {
            Shape::Binary(Op::Add, base, offset) => {
                self.fixed(offset).map_or((term, 0), |it| (base, it))
            }
            _ => (term, 0),
        }
    }

    /// Constants go outermost, so that the distance between two pointers has no address in it.
    fn reassociated(&mut self, op: Op, a: Term, b: Term) -> Option<Term> {
        let ((a, first), (b, second)) = (self.offset(a), self.offset(b));
        let offset =
            if op == Op::Add { first.wrapping_add(second) } else { first.wrapping_sub(second) };
        let inner = ((first, second) != (0, 0)).then(|| self.binary(op, a, b))?;
        Some(self.with(Op::Add, inner, offset))
    }

    /// In no more bits than small operands have, since a solver pays for each bit squared.
    fn narrow_division(&mut self, op: Op, a: Term, b: Term) -> Option<Term> {
        let ([_, most], [least, most_divisor]) = (self.bounds(a, false), self.bounds(b, false));
        let bits = 128 - most.max(most_divisor).leading_zeros() as u8;
        (least > 0 && bits < self.bits(a)).then_some(())?;
        let op = if matches!(op, Op::Div | Op::SignedDiv) { Op::Div } else { Op::Rem };
        let (dividend, divisor) = (self.extract(a, 0, bits), self.extract(b, 0, bits));
        let result = self.build(Shape::Binary(op, dividend, divisor), bits);
        Some(self.resize(result, self.bits(a), false))
    }

    fn joined(&mut self, high: Term, low: Term) -> Option<Term> {
        match (self.shape(high), self.shape(low)) {
            (Shape::Extract(a, start), Shape::Extract(b, from))
                if a == b && start == from + self.bits(low) =>
            {
                Some(self.extract(a, from, self.bits(high) + self.bits(low)))
            }
            (Shape::Constant(_), Shape::Binary(Op::Concat, middle, rest))
                if self.fixed(middle).is_some() =>
            {
                let high = self.binary(Op::Concat, high, middle);
                Some(self.binary(Op::Concat, high, rest))
            }
            // The low part of a small number, made as wide again.
            (Shape::Constant(0), Shape::Extract(whole, 0))
                if self.bounds(whole, false)[1] <= mask(self.bits(low)) =>
            {
                Some(self.resize(whole, self.bits(high) + self.bits(low), false))
            }
            _ => None,
        }
    }

    fn folded(&mut self, op: Op, a: Term, constant: u128) -> Option<Term> {
        let ones = mask(self.bits(a));
        Some(match (op, constant) {
            (
                Op::Add | Op::Or | Op::Xor | Op::ShiftLeft | Op::ShiftRight | Op::SignedShiftRight,
                0,
            )
            | (Op::Mul, 1) => a,
            (Op::And | Op::Mul, 0) => self.like(a, 0),
            (Op::And, _)
                if constant.wrapping_add(1) & constant == 0
                    && self.bounds(a, false)[1] <= constant =>
            {
                a
            }
            (Op::Or, _) if constant == ones => self.like(a, ones),
            (Op::Xor, _) if constant == ones => self.not(a),
            (Op::Sub, _) => self.with(Op::Add, a, constant.wrapping_neg()),
            (Op::Add, _) => match self.offset(a) {
                (_, 0) => return None,
                (base, offset) => self.with(Op::Add, base, offset.wrapping_add(constant)),
            },
            (Op::Equal, _) if self.could_be(a, constant) => self.equality(a, constant)?,
            _ => return None,
        })
    }

    fn equality(&mut self, a: Term, constant: u128) -> Option<Term> {
        Some(match self.shape(a) {
            _ if self.bits(a) == 1 => {
                if constant == 1 {
                    a
                } else {
                    self.not(a)
                }
            }
            Shape::Binary(Op::Add, base, offset) => {
                self.with(Op::Equal, base, constant.wrapping_sub(self.fixed(offset)?))
            }
            Shape::Binary(Op::Sub | Op::Xor, left, right) if constant == 0 => {
                self.binary(Op::Equal, left, right)
            }
            Shape::Binary(Op::Concat, high, low)
                if self.fixed(high) == Some(constant >> self.bits(low)) =>
            {
                self.with(Op::Equal, low, constant)
            }
            Shape::SignExtend(inner)
                if super::signed(constant, self.bits(inner)) as u128 & mask(self.bits(a))
                    == constant =>
            {
                self.with(Op::Equal, inner, constant)
            }
            Shape::Choice(test, first, second) => {
                let [first, second] = [self.fixed(first)?, self.fixed(second)?]
                    .map(|it| self.constant((it == constant).into(), 1));
                self.choice(test, first, second)
            }
            _ => return None,
        })
    }

    /// The entry that `index` chooses, counting in `step`s. There must be one.
    pub fn table(&mut self, index: Term, step: u128, entries: &[Term]) -> Term {
        self.part_of_table(index, step, 0, entries)
    }

    fn part_of_table(&mut self, index: Term, step: u128, first: usize, entries: &[Term]) -> Term {
        let borders =
            Vec::from_iter((1..entries.len()).filter(|&it| entries[it - 1] != entries[it]));
        let Some(&middle) = borders.get(borders.len() / 2) else { return entries[0] };
        let test = self.with(Op::Less, index, (first + middle) as u128 * step);
        let low = self.part_of_table(index, step, first, &entries[..middle]);
        let high = self.part_of_table(index, step, first + middle, &entries[middle..]);
        self.choice(test, low, high)
    }
}
