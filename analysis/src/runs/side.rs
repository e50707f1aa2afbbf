//! Which of two compared runs something belongs to.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Failing = 0,
    Passing = 1,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Failing, Self::Passing];

    pub fn other(self) -> Self {
        Self::BOTH[1 - self as usize]
    }

    pub fn name(self) -> &'static str {
        ["failing", "passing"][self as usize]
    }
}
