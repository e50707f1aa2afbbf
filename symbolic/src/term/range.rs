//! The values that a term can have on the path so far. They bound a table look-up, and settle many
//! branches without a solver.

use super::{Term, TermNode, TermOperator, TermShape, Terms, mask, signed};

/// How far a chain of sums and extensions is followed to pass on what was learnt about its result.
const DEEPEST: usize = 8;

/// An arc around the term's own value, which may wrap. Only every `step`th value is possible.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub below: u128,
    pub above: u128,
    pub step: u128,
}

fn gcd(a: u128, b: u128) -> u128 {
    if b == 0 || a == 1 { a } else { gcd(b, a % b) }
}

impl Range {
    pub const POINT: Self = Self { below: 0, above: 0, step: 0 };

    pub fn between(value: u128, [least, most]: [u128; 2]) -> Self {
        Self { below: value.saturating_sub(least), above: most.saturating_sub(value), step: 1 }
    }

    pub fn is_point(self) -> bool {
        self.below == 0 && self.above == 0
    }

    pub fn count(self) -> u128 {
        (self.below.saturating_add(self.above) / self.step.max(1)).saturating_add(1)
    }

    fn fits(self, bits: u8) -> bool {
        self.below.checked_add(self.above).is_some_and(|span| span <= mask(bits))
    }

    fn mirrored(self) -> Self {
        Self { below: self.above, above: self.below, ..self }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let (below, above) =
            (self.below.checked_add(other.below)?, self.above.checked_add(other.above)?);
        Some(Self { below, above, step: gcd(self.step, other.step) })
    }

    fn times(self, factor: i128) -> Option<Self> {
        let (range, size) =
            (if factor < 0 { self.mirrored() } else { self }, factor.unsigned_abs());
        let [below, above, step] =
            [range.below, range.above, range.step].map(|it| it.checked_mul(size));
        Some(Self { below: below?, above: above?, step: step? })
    }

    fn stepped(self, step: u128) -> Self {
        let floor = |distance: u128| distance - distance % step.max(1);
        Self { below: floor(self.below), above: floor(self.above), step }
    }
}

/// What turns the signed order into the unsigned one, by exclusive or.
fn bias(bits: u8, is_signed: bool) -> u128 {
    u128::from(is_signed) << (bits - 1)
}

impl Terms {
    /// The least and the greatest value. Signed ones have their top bit flipped.
    pub fn bounds(&self, term: Term, is_signed: bool) -> [u128; 2] {
        let (range, bits) = (self.range(term), self.bits(term));
        let value = self.value(term) ^ bias(bits, is_signed);
        let most = value.checked_add(range.above).filter(|it| *it <= mask(bits));
        value.checked_sub(range.below).zip(most).map_or([0, mask(bits)], Into::into)
    }

    pub(super) fn could_be(&self, term: Term, value: u128) -> bool {
        let (range, mask) = (self.range(term), mask(self.bits(term)));
        let up = value.wrapping_sub(self.value(term)) & mask;
        up <= range.above || up.wrapping_neg() & mask <= range.below
    }

    /// The range of a term when it is read as a wider number.
    fn extended(&self, term: Term, is_signed: bool) -> Range {
        let value = self.value(term) ^ bias(self.bits(term), is_signed);
        let (range, own) = (Range::between(value, self.bounds(term, is_signed)), self.range(term));
        if (range.below, range.above) == (own.below, own.above) { own } else { range }
    }

    /// As its operands' ranges imply.
    pub(super) fn range_of(&self, node: TermNode) -> Range {
        let whole = Range::between(node.value, [0, mask(node.bits)]);
        if node.shape.operands().all(|it| self.range(it).is_point()) {
            return Range::POINT;
        }
        self.partial_range_of(node).filter(|it| it.fits(node.bits)).unwrap_or(whole)
    }

    fn partial_range_of(&self, TermNode { shape, bits, value }: TermNode) -> Option<Range> {
        let within = |bounds| Range::between(value, bounds);
        let (op, a, b) = match shape {
            TermShape::Binary(op, a, b) => (op, a, b),
            TermShape::Not(a) => return Some(self.range(a).mirrored()),
            TermShape::SignExtend(a) => return Some(self.extended(a, true)),
            TermShape::Extract(a, 0) => return Some(self.range(a)),
            TermShape::Extract(a, low) => {
                return Some(Range::between(
                    self.value(a) >> low,
                    self.bounds(a, false).map(|it| it >> low),
                ));
            }
            TermShape::Choice(_, a, b) => {
                let hull = |is_signed| {
                    let ([a_least, a_most], [b_least, b_most]) =
                        (self.bounds(a, is_signed), self.bounds(b, is_signed));
                    let range = Range::between(
                        value ^ bias(bits, is_signed),
                        [a_least.min(b_least), a_most.max(b_most)],
                    );
                    let [first, second] = [a, b].map(|it| self.value(it) ^ bias(bits, is_signed));
                    let steps =
                        gcd(self.extended(a, is_signed).step, self.extended(b, is_signed).step);
                    Range { step: gcd(steps, first.abs_diff(second)), ..range }
                };
                return Some(std::cmp::min_by_key(hull(false), hull(true), |it| {
                    it.below + it.above
                }));
            }
            _ => return None,
        };
        let ([least, most], [b_least, b_most]) = (self.bounds(a, false), self.bounds(b, false));
        let count = self.fixed(b).filter(|it| *it < bits.into());
        match op {
            TermOperator::Add => self.range(a).plus(self.range(b)),
            TermOperator::Sub => self.range(a).plus(self.range(b).mirrored()),
            TermOperator::Mul => self.range(a).times(signed(self.fixed(b)?, bits)),
            TermOperator::ShiftLeft => self.range(a).times(signed(1 << count?, bits)),
            TermOperator::ShiftRight => {
                Some(within(count.map_or([0, most], |it| [least >> it, most >> it])))
            }
            TermOperator::SignedShiftRight => {
                let shifted = |it: u128| signed(it ^ bias(bits, true), bits) >> count.unwrap_or(0);
                let ([least, most], value) =
                    (self.bounds(a, true).map(shifted), signed(value, bits));
                count.map(|_| Range {
                    below: value.abs_diff(least),
                    above: most.abs_diff(value),
                    step: 1,
                })
            }
            TermOperator::Div if b_least > 0 => Some(within([least / b_most, most / b_least])),
            TermOperator::Rem if b_least > 0 => Some(within([0, most.min(b_most - 1)])),
            TermOperator::And => {
                let step = self.fixed(b).map_or(1, |it| it & it.wrapping_neg());
                Some(within([0, most.min(b_most)]).stepped(step))
            }
            TermOperator::Or | TermOperator::Xor => {
                let least = if op == TermOperator::Or { least.max(b_least) } else { 0 };
                Some(within([least, u128::MAX.unbounded_shr(most.max(b_most).leading_zeros())]))
            }
            TermOperator::Concat if least == most => Some(self.extended(b, false)),
            TermOperator::Concat => {
                Some(within([least << self.bits(b) | b_least, most << self.bits(b) | b_most]))
            }
            TermOperator::Equal => {
                let is_apart = self.fixed(b).is_some_and(|it| !self.could_be(a, it));
                (is_apart || most < b_least || b_most < least).then_some(Range::POINT)
            }
            TermOperator::Less | TermOperator::SignedLess => {
                let ([least, most], [b_least, b_most]) =
                    [a, b].map(|it| self.bounds(it, op == TermOperator::SignedLess)).into();
                (most < b_least || b_most <= least).then_some(Range::POINT)
            }
            _ => None,
        }
    }

    /// Two arcs can meet at both ends, and then the smaller is all that can be said.
    pub(super) fn restrict(&mut self, term: Term, new: Range) {
        let old = self.range(term);
        let union =
            Range { below: old.below.max(new.below), above: old.above.max(new.above), step: 1 };
        self.ranges[term.0 as usize] = match union.fits(self.bits(term)) {
            true => {
                Range { below: old.below.min(new.below), above: old.above.min(new.above), step: 1 }
                    .stepped(old.step.max(new.step))
            }
            false => std::cmp::min_by_key(old, new, |it| it.below + it.above),
        };
    }

    fn narrow(&mut self, term: Term, range: Range, depth: usize) {
        self.restrict(term, range);
        let (node, range) = (self.nodes[term.0 as usize], self.range(term));
        let is_within =
            |it: &Range| it.fits(node.bits) && range.below <= it.below && range.above <= it.above;
        let Some(depth) = depth.checked_sub(1) else { return };
        if let (TermShape::Binary(TermOperator::Concat, high, low), true) =
            (node.shape, range.is_point())
        {
            return [high, low].into_iter().for_each(|it| self.narrow(it, range, depth));
        }
        if !self.partial_range_of(node).as_ref().is_some_and(is_within) {
            return;
        }
        let range = Range { step: 1, ..range };
        let shrunk = |factor: u128| Range {
            below: range.below / factor,
            above: range.above / factor,
            step: 1,
        };
        match node.shape {
            TermShape::Not(a) => self.narrow(a, range.mirrored(), depth),
            TermShape::SignExtend(a) | TermShape::Extract(a, 0) => self.narrow(a, range, depth),
            TermShape::Binary(op, a, b) => match (op, self.fixed(a), self.fixed(b)) {
                (TermOperator::Add, _, Some(_)) => self.narrow(a, range, depth),
                (TermOperator::Sub, Some(_), _) => self.narrow(b, range.mirrored(), depth),
                (TermOperator::Concat, Some(_), _) => self.narrow(b, range, depth),
                (TermOperator::Mul, _, Some(factor)) if signed(factor, node.bits) > 0 => {
                    self.narrow(a, shrunk(factor), depth)
                }
                (TermOperator::ShiftLeft, _, Some(count)) if count + 1 < node.bits.into() => {
                    self.narrow(a, shrunk(1 << count), depth)
                }
                _ => {}
            },
            _ => {}
        }
    }

    /// Forgets the range of a term that is no constant.
    pub fn loosen(&mut self, term: Term) {
        if self.fixed(term).is_none() {
            self.ranges[term.0 as usize] =
                Range::between(self.value(term), [0, mask(self.bits(term))]);
        }
    }

    /// The rest of the path is only taken if `term` has the value that it had.
    pub fn learn(&mut self, term: Term) {
        self.learn_within(term, 8 * DEEPEST);
    }

    fn learn_within(&mut self, term: Term, depth: usize) {
        let Some(depth) = depth.checked_sub(1).filter(|_| self.fixed(term).is_none()) else {
            return;
        };
        let (value, ones) = (self.value(term), mask(self.bits(term)));
        match self.shape(term) {
            TermShape::Not(a) | TermShape::SignExtend(a) => self.learn_within(a, depth),
            TermShape::Binary(op, a, b)
                if op == TermOperator::Concat
                    || (op, value) == (TermOperator::And, ones)
                    || (op, value) == (TermOperator::Or, 0) =>
            {
                self.learn_within(a, depth);
                self.learn_within(b, depth);
            }
            TermShape::Binary(TermOperator::Equal, a, b) => match (self.fixed(b), value) {
                (Some(_), 1) => self.learn_within(a, depth),
                (Some(other), _) => self.exclude(a, other),
                (None, _) => {}
            },
            TermShape::Binary(op @ (TermOperator::Less | TermOperator::SignedLess), a, b) => {
                let (is_signed, bits) = (op == TermOperator::SignedLess, self.bits(a));
                // Now `low` is at least `value` less than `high`.
                let (low, high) = if value == 1 { (a, b) } else { (b, a) };
                let (least, most) =
                    (self.bounds(low, is_signed)[0], self.bounds(high, is_signed)[1]);
                for (term, bounds) in
                    [(low, [0, most - value]), (high, [least + value, mask(bits)])]
                {
                    self.narrow(
                        term,
                        Range::between(self.value(term) ^ bias(bits, is_signed), bounds),
                        DEEPEST,
                    );
                }
            }
            _ => {}
        }
        self.narrow(term, Range::POINT, DEEPEST);
    }

    /// An arc can only lose a value at one of its ends.
    fn exclude(&mut self, term: Term, other: u128) {
        let (mut range, mask) = (self.range(term), mask(self.bits(term)));
        let up = other.wrapping_sub(self.value(term)) & mask;
        range.above -= u128::from(up == range.above);
        range.below -= u128::from(up.wrapping_neg() & mask == range.below);
        self.narrow(term, Range { step: 1, ..range }, DEEPEST);
    }
}
