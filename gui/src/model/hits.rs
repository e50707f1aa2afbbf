//! Every hit of a line or a function in each run, with the values of some expressions.

use std::ops::ControlFlow;

use ttd_debugger::documents::hits;
use ttd_debugger::task::Fetch;
use ttd_replayer::session::{HitQuery, Session, SessionError, Where};
use ttd_trace_format::Position;

use super::AppState;

pub const MOST_HITS: usize = 100_000;

#[derive(Clone)]
pub struct HitQuestion {
    pub title: String,
    /// By side.
    pub places: [Option<Where>; 2],
    pub expressions: Vec<String>,
}

/// Each with its values, or else its line.
pub type Hits = Vec<(Position, String)>;

pub fn read(
    session: &mut Session,
    place: &Where,
    expressions: &[String],
    most: usize,
) -> Result<Hits, SessionError> {
    let mut found = Vec::new();
    hits::each(session, &HitQuery { expressions, ..HitQuery::new(place) }, |hit| {
        let text = if expressions.is_empty() {
            hit.location.short().unwrap_or_default()
        } else {
            hit.values.to_string()
        };
        found.push((hit.position.0, text));
        if found.len() < most { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(found)
}

impl AppState {
    pub(super) fn list_hits(&mut self, HitQuestion { title, places, expressions }: HitQuestion) {
        let hits = self.runs.iter().zip(places).map(|(run, place)| {
            let (Some(place), expressions) = (place, expressions.clone()) else {
                return Fetch::Ready(Vec::new());
            };
            Fetch::Waiting(run.query_thread().ask("Listing the hits", move |session, _| {
                read(session, &place, &expressions, MOST_HITS)
            }))
        });
        self.hits = Some((title, hits.collect()));
    }
}
