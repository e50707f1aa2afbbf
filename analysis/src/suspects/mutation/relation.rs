//! What a comparison asks, apart from how the machine or the source spells it.

use iced_x86::ConditionCode;

/// The orders of two values for which it holds: less, equal and greater, one bit each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relation(u8);

const SYMBOLS: [(Relation, &str); 6] = [
    (Relation::LESS, "<"),
    (Relation::EQUAL, "=="),
    (Relation(3), "<="),
    (Relation::GREATER, ">"),
    (Relation(5), "!="),
    (Relation(6), ">="),
];

impl Relation {
    const LESS: Self = Self(1);
    const EQUAL: Self = Self(2);
    const GREATER: Self = Self(4);

    /// With whether it takes its operands to have no sign.
    pub fn of_condition(condition: ConditionCode) -> Option<(Self, bool)> {
        use ConditionCode as C;
        let bits = match condition {
            C::l | C::b | C::s => 1,
            C::e => 2,
            C::le | C::be => 3,
            C::g | C::a => 4,
            C::ne => 5,
            C::ge | C::ae | C::ns => 6,
            _ => return None,
        };
        Some((Self(bits), matches!(condition, C::b | C::be | C::a | C::ae)))
    }

    pub fn of_symbol(symbol: &str) -> Option<Self> {
        SYMBOLS.iter().find(|it| it.1 == symbol).map(|it| it.0)
    }

    pub fn symbol(self) -> &'static str {
        SYMBOLS.iter().find(|it| it.0 == self).map_or("?", |it| it.1)
    }

    pub fn negated(self) -> Self {
        Self(self.0 ^ 7)
    }

    /// With its operands in the other order.
    pub fn mirrored(self) -> Self {
        Self(self.0 & 2 | (self.0 & 1) << 2 | self.0 >> 2)
    }

    pub fn is_order(self) -> bool {
        self != self.mirrored()
    }

    /// `<=` for `<`, and so on.
    pub fn with_other_boundary(self) -> Self {
        Self(self.0 ^ Self::EQUAL.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Test {
    pub relation: Relation,
    /// Its right operand, if that is a constant.
    pub constant: Option<i64>,
}

impl Test {
    /// Itself, and then the other way to write it: `x < 10` is `x <= 9`.
    pub fn spellings(self) -> impl Iterator<Item = Self> {
        let step = if [1, 6].contains(&self.relation.0) { -1 } else { 1 };
        let constant =
            self.constant.filter(|_| self.relation.is_order()).and_then(|it| it.checked_add(step));
        let other =
            constant.map(|_| Self { relation: self.relation.with_other_boundary(), constant });
        [self].into_iter().chain(other)
    }

    pub fn negated(self) -> Self {
        Self { relation: self.relation.negated(), ..self }
    }
}
