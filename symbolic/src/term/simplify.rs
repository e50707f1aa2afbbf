//! Builds terms in their simplest form. Machine code takes values apart and puts them together all
//! the time, and most of that cancels.

use super::{Term, TermOperator, TermShape, Terms, mask};

impl Terms {
    pub fn not(&mut self, a: Term) -> Term {
        match self.shape(a) {
            TermShape::Not(inner) => self.settled(inner),
            _ => self.build(TermShape::Not(a), self.bits(a)),
        }
    }

    pub fn negate(&mut self, a: Term) -> Term {
        let zero = self.like(a, 0);
        self.binary(TermOperator::Sub, zero, a)
    }

    /// With a constant as the second operand.
    pub fn with(&mut self, op: TermOperator, a: Term, constant: u128) -> Term {
        let b = self.like(a, constant);
        self.binary(op, a, b)
    }

    pub fn bit(&mut self, a: Term, index: u8) -> Term {
        self.extract(a, index, 1)
    }

    pub fn sign(&mut self, a: Term) -> Term {
        self.with(TermOperator::SignedLess, a, 0)
    }

    /// Cut or extended to a width.
    pub fn resize(&mut self, a: Term, bits: u8, is_signed: bool) -> Term {
        let own = self.bits(a);
        if bits <= own {
            return self.extract(a, 0, bits);
        }
        match self.shape(a) {
            TermShape::SignExtend(inner) if is_signed => self.resize(inner, bits, true),
            _ if is_signed && self.bounds(a, false)[1] > mask(own) / 2 => {
                self.build(TermShape::SignExtend(a), bits)
            }
            _ => {
                let zeros = self.constant(0, bits - own);
                self.binary(TermOperator::Concat, zeros, a)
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
            TermShape::Extract(inner, start) => self.extract(inner, start + low, bits),
            TermShape::Binary(TermOperator::Concat, high, rest) => match self.bits(rest) {
                border if end <= border => self.extract(rest, low, bits),
                border if low >= border => self.extract(high, low - border, bits),
                border => {
                    let (high, rest) = (
                        self.extract(high, 0, end - border),
                        self.extract(rest, low, border - low),
                    );
                    self.binary(TermOperator::Concat, high, rest)
                }
            },
            TermShape::SignExtend(inner) => {
                let start = low.min(self.bits(inner) - 1);
                let part = self.extract(inner, start, bits.min(self.bits(inner) - start));
                self.resize(part, bits, true)
            }
            _ => self.build(TermShape::Extract(a, low), bits),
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
            (_, TermShape::Not(inner)) => self.choice(inner, b, a),
            _ if self.bits(a) == 1 && (self.fixed(a), self.fixed(b)) == (Some(1), Some(0)) => test,
            _ if self.bits(a) == 1 && (self.fixed(a), self.fixed(b)) == (Some(0), Some(1)) => {
                self.not(test)
            }
            _ => self.build(TermShape::Choice(test, a, b), self.bits(a)),
        }
    }

    /// Settled, and without a choice that the path has made since it was built.
    pub fn refreshed(&mut self, term: Term) -> Term {
        if let TermShape::Choice(test, a, b) = self.shape(term)
            && let TermShape::Binary(op @ (TermOperator::Less | TermOperator::Equal), left, right) =
                self.shape(test)
            && let test = self.binary(op, left, right)
            && let Some(holds) = self.fixed(test)
        {
            return self.settled(if holds == 1 { a } else { b });
        }
        self.settled(term)
    }

    pub fn binary(&mut self, op: TermOperator, a: Term, b: Term) -> Term {
        let (a, b) = (self.settled(a), self.settled(b));
        let commutes = matches!(
            op,
            TermOperator::Add
                | TermOperator::Mul
                | TermOperator::And
                | TermOperator::Or
                | TermOperator::Xor
                | TermOperator::Equal
        );
        let (a, b) = if commutes && self.fixed(a).is_some() { (b, a) } else { (a, b) };
        let simpler = match (op, self.fixed(b)) {
            _ if self.fixed(a).is_some() && self.fixed(b).is_some() => None,
            (TermOperator::Concat, _) => self.joined(a, b),
            (
                TermOperator::Div
                | TermOperator::Rem
                | TermOperator::SignedDiv
                | TermOperator::SignedRem,
                _,
            ) => self.narrow_division(op, a, b),
            (_, Some(constant)) => self.folded(op, a, constant),
            (TermOperator::And | TermOperator::Or, _) if a == b => Some(a),
            (TermOperator::Sub | TermOperator::Xor, _) if a == b => Some(self.like(a, 0)),
            (TermOperator::Equal | TermOperator::Less | TermOperator::SignedLess, _) if a == b => {
                Some(self.constant((op == TermOperator::Equal).into(), 1))
            }
            (TermOperator::Add | TermOperator::Sub, _) => self.reassociated(op, a, b),
            _ => None,
        };
        let bits = match op {
            TermOperator::Equal | TermOperator::Less | TermOperator::SignedLess => 1,
            TermOperator::Concat => self.bits(a) + self.bits(b),
            _ => self.bits(a),
        };
        simpler.unwrap_or_else(|| self.build(TermShape::Binary(op, a, b), bits))
    }

    /// A term, as another plus a constant.
    fn offset(&self, term: Term) -> (Term, u128) {
        match self.shape(term) {
            TermShape::Binary(TermOperator::Add, base, offset) => {
                self.fixed(offset).map_or((term, 0), |it| (base, it))
            }
            _ => (term, 0),
        }
    }

    /// Constants go outermost, so that the distance between two pointers has no address in it.
    fn reassociated(&mut self, op: TermOperator, a: Term, b: Term) -> Option<Term> {
        let ((a, first), (b, second)) = (self.offset(a), self.offset(b));
        let offset = if op == TermOperator::Add {
            first.wrapping_add(second)
        } else {
            first.wrapping_sub(second)
        };
        let inner = ((first, second) != (0, 0)).then(|| self.binary(op, a, b))?;
        Some(self.with(TermOperator::Add, inner, offset))
    }

    /// In no more bits than small operands have, since a solver pays for each bit squared.
    fn narrow_division(&mut self, op: TermOperator, a: Term, b: Term) -> Option<Term> {
        let ([_, most], [least, most_divisor]) = (self.bounds(a, false), self.bounds(b, false));
        let bits = 128 - most.max(most_divisor).leading_zeros() as u8;
        (least > 0 && bits < self.bits(a)).then_some(())?;
        let op = if matches!(op, TermOperator::Div | TermOperator::SignedDiv) {
            TermOperator::Div
        } else {
            TermOperator::Rem
        };
        let (dividend, divisor) = (self.extract(a, 0, bits), self.extract(b, 0, bits));
        let result = self.build(TermShape::Binary(op, dividend, divisor), bits);
        Some(self.resize(result, self.bits(a), false))
    }

    fn joined(&mut self, high: Term, low: Term) -> Option<Term> {
        match (self.shape(high), self.shape(low)) {
            (TermShape::Extract(a, start), TermShape::Extract(b, from))
                if a == b && start == from + self.bits(low) =>
            {
                Some(self.extract(a, from, self.bits(high) + self.bits(low)))
            }
            (TermShape::Constant(_), TermShape::Binary(TermOperator::Concat, middle, rest))
                if self.fixed(middle).is_some() =>
            {
                let high = self.binary(TermOperator::Concat, high, middle);
                Some(self.binary(TermOperator::Concat, high, rest))
            }
            // The low part of a small number, made as wide again.
            (TermShape::Constant(0), TermShape::Extract(whole, 0))
                if self.bounds(whole, false)[1] <= mask(self.bits(low)) =>
            {
                Some(self.resize(whole, self.bits(high) + self.bits(low), false))
            }
            _ => None,
        }
    }

    fn folded(&mut self, op: TermOperator, a: Term, constant: u128) -> Option<Term> {
        let ones = mask(self.bits(a));
        Some(match (op, constant) {
            (
                TermOperator::Add
                | TermOperator::Or
                | TermOperator::Xor
                | TermOperator::ShiftLeft
                | TermOperator::ShiftRight
                | TermOperator::SignedShiftRight,
                0,
            )
            | (TermOperator::Mul, 1) => a,
            (TermOperator::And | TermOperator::Mul, 0) => self.like(a, 0),
            (TermOperator::And, _)
                if constant.wrapping_add(1) & constant == 0
                    && self.bounds(a, false)[1] <= constant =>
            {
                a
            }
            (TermOperator::Or, _) if constant == ones => self.like(a, ones),
            (TermOperator::Xor, _) if constant == ones => self.not(a),
            (TermOperator::Sub, _) => self.with(TermOperator::Add, a, constant.wrapping_neg()),
            (TermOperator::Add, _) => match self.offset(a) {
                (_, 0) => return None,
                (base, offset) => self.with(TermOperator::Add, base, offset.wrapping_add(constant)),
            },
            (TermOperator::Equal, _) if self.could_be(a, constant) => self.equality(a, constant)?,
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
            TermShape::Binary(TermOperator::Add, base, offset) => {
                self.with(TermOperator::Equal, base, constant.wrapping_sub(self.fixed(offset)?))
            }
            TermShape::Binary(TermOperator::Sub | TermOperator::Xor, left, right)
                if constant == 0 =>
            {
                self.binary(TermOperator::Equal, left, right)
            }
            TermShape::Binary(TermOperator::Concat, high, low)
                if self.fixed(high) == Some(constant >> self.bits(low)) =>
            {
                self.with(TermOperator::Equal, low, constant)
            }
            TermShape::SignExtend(inner)
                if super::signed(constant, self.bits(inner)) as u128 & mask(self.bits(a))
                    == constant =>
            {
                self.with(TermOperator::Equal, inner, constant)
            }
            TermShape::Choice(test, first, second) => {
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
        let test = self.with(TermOperator::Less, index, (first + middle) as u128 * step);
        let low = self.part_of_table(index, step, first, &entries[..middle]);
        let high = self.part_of_table(index, step, first + middle, &entries[middle..]);
        self.choice(test, low, high)
    }
}
