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
    /// With `--stack`, its callers in the program's own code, innermost first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Vec<Location>>,
}

/// Shows `visit` each hit until it breaks. Returns those at which the condition had no value.
pub fn each(
    session: &mut Session,
    query: &HitQuery<'_>,
    mut visit: impl FnMut(&Hit) -> ControlFlow<()>,
) -> Result<Option<Undecided>, SessionError> {
    let numbers = ThreadNumbers::of(session);
    // There can be millions, so one is filled in again and again.
    let values = query.expressions.iter().map(|expression| (expression, "")).collect();
    let (position, location) = (AsText(Position::default()), Location::default());
    let (mut hit, mut last_place) =
        (Hit { position, location, thread: 0, values, stack: None }, None);
    let own_code = session.recording().options().own_code.clone();
    session.replay_mut().hits(query, |logged| {
        let place = std::ptr::from_ref(logged.place);
        if last_place.replace(place) != Some(place) {
            hit.location = logged.place.into();
        }
        (hit.position, hit.thread) = (AsText(logged.position), numbers.number(logged.thread));
        hit.values
            .0
            .iter_mut()
            .zip(logged.values)
            .for_each(|(value, text)| value.text = text.into());
        let own = logged
            .callers
            .iter()
            .filter(|it| it.location.as_ref().is_some_and(|at| own_code.contains(&at.file)));
        let callers =
            own.map(|frame| Location::new(frame.function.as_deref(), frame.location.as_ref()));
        hit.stack = (query.callers > 0).then(|| callers.collect());
        visit(&hit)
    })
}
