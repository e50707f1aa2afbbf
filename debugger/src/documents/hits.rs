//! `ttd hits`: every time that a line or a function ran.

use std::ops::ControlFlow;

use schemars::JsonSchema;
use serde::Serialize;
use ttd_replayer::session::{HitQuery, Session, SessionError, Undecided};
use ttd_trace_format::Position;

use super::{AsText, Location, NamedValues};
use crate::ThreadNumbers;

/// The hits, in order. There may be any number, so they are written as they are found.
#[derive(Serialize, JsonSchema)]
pub struct Hits {
    pub hits: Vec<Hit>,
}

#[derive(Serialize, JsonSchema)]
pub struct Hit {
    pub position: AsText<Position>,
    #[serde(flatten)]
    pub location: Location,
    /// The thread's number.
    pub thread: usize,
    /// The expressions that were asked for.
    pub values: NamedValues,
}

/// Shows `visit` each hit until it breaks. Returns those at which the condition had no value.
pub fn each(
    session: &mut Session,
    query: &HitQuery<'_>,
    mut visit: impl FnMut(Hit) -> ControlFlow<()>,
) -> Result<Option<Undecided>, SessionError> {
    let numbers = ThreadNumbers::of(session);
    session.replay_mut().hits(query, |hit| {
        visit(Hit {
            position: AsText(hit.position),
            location: hit.place.into(),
            thread: numbers.number(hit.thread),
            values: query.expressions.iter().zip(hit.values).collect(),
        })
    })
}
