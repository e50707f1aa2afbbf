//! `ttd ask`: the call that is to blame, and the questions that led to it.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_text::Untrusted;
use ttd_trace_format::Position;

use super::{AsText, Location, NamedValues};

#[derive(Serialize, JsonSchema)]
pub struct Inquiry {
    /// It is wrong, and none of the calls that it made is known to be.
    pub blamed: Option<ShownCall>,
    /// The functions of those of its calls that could not be judged. The fault may then be elsewhere.
    pub unjudged: Vec<Untrusted>,
    pub questions: Vec<AskedCall>,
}

#[derive(Serialize, JsonSchema)]
pub struct ShownCall {
    /// Its first statement.
    #[serde(flatten)]
    pub location: Location,
    pub position: AsText<Position>,
    /// A pointer has what it points to, after a `&`.
    pub arguments: NamedValues,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize, JsonSchema)]
pub struct Outcome {
    pub returned: bool,
    pub result: Option<Untrusted>,
    /// Globals, and what its arguments point to.
    pub changed: Vec<ShownChange>,
    /// On standard output.
    pub printed: Untrusted,
}

#[derive(Serialize, JsonSchema)]
pub struct ShownChange {
    pub name: Untrusted,
    pub before: Untrusted,
    pub after: Untrusted,
}

#[derive(Serialize, JsonSchema)]
pub struct AskedCall {
    #[serde(flatten)]
    pub call: ShownCall,
    pub answer: Answer,
    /// What the reference run's call did instead.
    pub expected: Option<Outcome>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    Right,
    Wrong,
    Unknown,
}
