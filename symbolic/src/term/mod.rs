//! Bit-vector terms over the input. A truth value is a term of one bit.
//!
//! Every term knows the value that it had in the recorded run, and a `range` of those that it could
//! have on the same path. A term whose range has shrunk to one value is a constant from then on, so
//! input that a program has finished deciding about costs nothing more.

mod range;
mod simplify;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::range::Range;

/// An index into [`Terms`]. A term's operands come before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Term(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum InputVariable {
    /// Of 64 bits.
    Length {
        source: u8,
    },
    Byte {
        source: u8,
        index: u32,
    },
}

/// As SMT-LIB defines them, division by zero included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TermOperator {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
    SignedDiv,
    SignedRem,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    SignedShiftRight,
    Equal,
    Less,
    SignedLess,
    /// The high part first.
    Concat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum TermShape {
    Constant(u128),
    Variable(InputVariable),
    /// A numbered value that depends on the input in a way that was not followed.
    Opaque(u32),
    Not(Term),
    Binary(TermOperator, Term, Term),
    /// From this bit up.
    Extract(Term, u8),
    SignExtend(Term),
    Choice(Term, Term, Term),
}

impl TermShape {
    pub fn operands(self) -> impl Iterator<Item = Term> {
        let operands = match self {
            Self::Constant(_) | Self::Variable(_) | Self::Opaque(_) => [None; 3],
            Self::Not(a) | Self::Extract(a, _) | Self::SignExtend(a) => [Some(a), None, None],
            Self::Binary(_, a, b) => [Some(a), Some(b), None],
            Self::Choice(a, b, c) => [Some(a), Some(b), Some(c)],
        };
        operands.into_iter().flatten()
    }

    pub fn map(self, new: impl Fn(Term) -> Term) -> Self {
        match self {
            Self::Constant(_) | Self::Variable(_) | Self::Opaque(_) => self,
            Self::Not(a) => Self::Not(new(a)),
            Self::Binary(op, a, b) => Self::Binary(op, new(a), new(b)),
            Self::Extract(a, low) => Self::Extract(new(a), low),
            Self::SignExtend(a) => Self::SignExtend(new(a)),
            Self::Choice(a, b, c) => Self::Choice(new(a), new(b), new(c)),
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct TermNode {
    pub shape: TermShape,
    /// From 1 to 128.
    pub bits: u8,
    pub value: u128,
}

pub fn mask(bits: u8) -> u128 {
    u128::MAX >> (128 - bits)
}

pub fn signed(value: u128, bits: u8) -> i128 {
    (value << (128 - bits)) as i128 >> (128 - bits)
}

/// The value of a shape that has operands, from theirs.
pub fn evaluate(shape: TermShape, bits: u8, operand: impl Fn(Term) -> (u128, u8)) -> Option<u128> {
    let value = match shape {
        TermShape::Constant(value) => value,
        TermShape::Variable(_) | TermShape::Opaque(_) => return None,
        TermShape::Not(a) => !operand(a).0,
        TermShape::Extract(a, low) => operand(a).0 >> low,
        TermShape::SignExtend(a) => signed(operand(a).0, operand(a).1) as u128,
        TermShape::Choice(test, a, b) => operand(if operand(test).0 == 1 { a } else { b }).0,
        TermShape::Binary(op, a, b) => {
            let ((a, width), (b, low_width)) = (operand(a), operand(b));
            let (left, right) = (signed(a, width), signed(b, low_width));
            let distance = b.min(128) as u32;
            match op {
                TermOperator::Add => a.wrapping_add(b),
                TermOperator::Sub => a.wrapping_sub(b),
                TermOperator::Mul => a.wrapping_mul(b),
                TermOperator::Div => a.checked_div(b).unwrap_or(u128::MAX),
                TermOperator::Rem => a.checked_rem(b).unwrap_or(a),
                TermOperator::SignedDiv if b == 0 => {
                    if left < 0 {
                        1
                    } else {
                        u128::MAX
                    }
                }
                TermOperator::SignedDiv => left.wrapping_div(right) as u128,
                TermOperator::SignedRem if b == 0 => a,
                TermOperator::SignedRem => left.wrapping_rem(right) as u128,
                TermOperator::And => a & b,
                TermOperator::Or => a | b,
                TermOperator::Xor => a ^ b,
                TermOperator::ShiftLeft => a.unbounded_shl(distance),
                TermOperator::ShiftRight => a.unbounded_shr(distance),
                TermOperator::SignedShiftRight => left.unbounded_shr(distance) as u128,
                TermOperator::Equal => (a == b).into(),
                TermOperator::Less => (a < b).into(),
                TermOperator::SignedLess => (left < right).into(),
                TermOperator::Concat => a << low_width | b,
            }
        }
    };
    Some(value & mask(bits))
}

/// Equal terms are one term.
#[derive(Default)]
pub struct Terms {
    pub nodes: Vec<TermNode>,
    ranges: Vec<Range>,
    is_opaque: Vec<bool>,
    known: FxHashMap<(TermShape, u8), Term>,
}

impl Terms {
    pub fn shape(&self, term: Term) -> TermShape {
        self.nodes[term.0 as usize].shape
    }

    pub fn bits(&self, term: Term) -> u8 {
        self.nodes[term.0 as usize].bits
    }

    pub fn value(&self, term: Term) -> u128 {
        self.nodes[term.0 as usize].value
    }

    pub fn range(&self, term: Term) -> Range {
        self.ranges[term.0 as usize]
    }

    /// Its value, if no input on this path gives it another.
    pub fn fixed(&self, term: Term) -> Option<u128> {
        self.range(term).is_point().then(|| self.value(term))
    }

    /// Whether a part of it is [`TermShape::Opaque`].
    pub fn is_opaque(&self, term: Term) -> bool {
        self.is_opaque[term.0 as usize]
    }

    fn intern(&mut self, shape: TermShape, bits: u8, value: u128, range: Range) -> Term {
        if let Some(&term) = self.known.get(&(shape, bits)) {
            self.restrict(term, range);
            return term;
        }
        let term = Term(self.nodes.len() as u32);
        self.is_opaque.push(
            matches!(shape, TermShape::Opaque(_)) || shape.operands().any(|it| self.is_opaque(it)),
        );
        self.nodes.push(TermNode { shape, bits, value });
        self.ranges.push(range);
        self.known.insert((shape, bits), term);
        term
    }

    /// With no simplifying but that of ranges.
    fn build(&mut self, shape: TermShape, bits: u8) -> Term {
        let value = evaluate(shape, bits, |it| (self.value(it), self.bits(it))).unwrap_or(0);
        let range = self.range_of(TermNode { shape, bits, value });
        if range.is_point() {
            return self.constant(value, bits);
        }
        let term = self.intern(shape, bits, value, range);
        self.settled(term)
    }

    /// As a constant, if it has become one.
    pub fn settled(&mut self, term: Term) -> Term {
        match self.shape(term) {
            TermShape::Constant(_) => term,
            _ => self.fixed(term).map_or(term, |value| self.constant(value, self.bits(term))),
        }
    }

    pub fn constant(&mut self, value: u128, bits: u8) -> Term {
        let value = value & mask(bits);
        self.intern(TermShape::Constant(value), bits, value, Range::POINT)
    }

    /// A constant as wide as another term.
    pub fn like(&mut self, other: Term, value: u128) -> Term {
        self.constant(value, self.bits(other))
    }

    pub fn variable(
        &mut self,
        variable: InputVariable,
        value: u128,
        [least, most]: [u128; 2],
    ) -> Term {
        let bits = if matches!(variable, InputVariable::Byte { .. }) { 8 } else { 64 };
        let term = self.intern(
            TermShape::Variable(variable),
            bits,
            value,
            Range::between(value, [least, most]),
        );
        self.settled(term)
    }

    pub fn opaque(&mut self, value: u128, bits: u8) -> Term {
        let shape = TermShape::Opaque(self.nodes.len() as u32);
        self.intern(shape, bits, value, Range::between(value, [0, mask(bits)]))
    }

    /// The nodes that `roots` are made of. The roots are renumbered to suit.
    pub fn export<'a>(&self, roots: impl Iterator<Item = &'a mut Term>) -> Vec<TermNode> {
        let roots = Vec::from_iter(roots);
        let mut is_needed = vec![false; self.nodes.len()];
        roots.iter().for_each(|root| is_needed[root.0 as usize] = true);
        for index in (0..self.nodes.len()).rev() {
            if is_needed[index] {
                self.nodes[index].shape.operands().for_each(|it| is_needed[it.0 as usize] = true);
            }
        }
        let (mut nodes, mut numbers) = (Vec::new(), vec![Term(0); self.nodes.len()]);
        for (index, node) in self.nodes.iter().enumerate().filter(|(index, _)| is_needed[*index]) {
            numbers[index] = Term(nodes.len() as u32);
            nodes.push(TermNode { shape: node.shape.map(|it| numbers[it.0 as usize]), ..*node });
        }
        roots.into_iter().for_each(|root| *root = numbers[root.0 as usize]);
        nodes
    }
}
