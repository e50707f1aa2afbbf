//! Small changes to machine code, each of which stands for a small change to the source.
//!
//! `operators` says which are worth trying for an instruction, `encoding` makes their bytes, and
//! `words` describes one in the terms of its source line.

mod encoding;
mod operators;
mod relation;
mod variables;
mod words;

use std::sync::Arc;

use ttd_replayer::machine::{Alteration, Repetition};
use ttd_trace_format::Position;

pub use self::encoding::{Code, Decoded};
pub use self::operators::Mutator;
use self::relation::Test;
pub use self::variables::StackVariables;
pub use self::words::Wording;

#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    /// A test holds in other cases.
    Comparison {
        old: Test,
        new: Test,
    },
    /// A test with no known operands has the opposite result.
    Negation,
    /// A branch goes one way only. `test` is what held when it was taken.
    Forced {
        test: Option<Test>,
        is_taken: bool,
    },
    /// `&&` and `||` change places.
    Logic,
    /// `operator` is what the instruction does with it.
    Constant {
        old: i64,
        new: i64,
        operator: Option<&'static str>,
    },
    Operator {
        old: &'static str,
        new: &'static str,
    },
    /// A part of the code that a compiler makes of a division by a constant.
    StepOfDivision,
    SkippedStore {
        variable: Option<Arc<str>>,
    },
    SkippedCall {
        callee: Option<String>,
        result: Option<u8>,
    },
    OtherVariable {
        old: Option<Arc<str>>,
        new: Arc<str>,
    },
    /// Memory so many bytes further on is used.
    OtherField {
        distance: i64,
    },
    /// A value that is read or stored is larger by `amount`.
    Adjusted {
        variable: Option<Arc<str>>,
        amount: i64,
        is_stored: bool,
    },
    /// Registers are swapped, and those do not say which arguments of the source they hold.
    SwappedArguments {
        callee: Option<String>,
    },
    /// One execution of a branch goes the other way.
    Flip(Position),
    /// At one moment a variable gets a value that passing runs had there.
    Value {
        name: String,
        value: String,
        position: Position,
    },
}

/// A change to one instruction that lasts for the whole run.
#[derive(Clone, Debug)]
pub struct Mutation {
    pub change: Change,
    /// How likely a fault is to be the reverse of this change, where an off-by-one comparison has 1.
    pub plausibility: f64,
    /// Of the source that it stands for. 0 if that is not known.
    pub column: u16,
    pub alterations: Vec<Alteration>,
    pub repetition: Option<Repetition>,
}

impl Change {
    fn is_negation(&self) -> bool {
        matches!(self, Self::Comparison { old, new } if *new == old.negated())
            || *self == Self::Negation
    }

    /// Whether two changes at one place in the source stand for the same edit.
    pub fn is_like(&self, other: &Self) -> bool {
        let is_edit =
            matches!(self, Self::Comparison { .. } | Self::Constant { .. } | Self::Operator { .. });
        is_edit && self == other || self.is_negation() && other.is_negation()
    }

    /// Whether it replaces an operator or a constant, which the compiler may have put down to another
    /// line of the statement.
    pub fn replaces_token(&self) -> bool {
        matches!(
            self,
            Self::Constant { .. }
                | Self::Operator { .. }
                | Self::OtherVariable { old: Some(_), .. }
        )
    }

    /// Whether it is made at one moment of the failing run, and so means nothing in another run.
    pub fn is_made_once(&self) -> bool {
        matches!(self, Self::Flip(_) | Self::Value { .. })
    }
}
