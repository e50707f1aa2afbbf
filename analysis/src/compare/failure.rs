//! How the failing run failed, where that says more than how it ended.

use ttd_replayer::session::{Arrival, Failure, Session, SessionError};
use ttd_trace_format::Position;

use crate::code::statement::Place;

/// A failed test, a panic, or a crash that a handler reported.
#[derive(Clone)]
pub struct FirstFault {
    pub failure: Failure,
    pub place: Place,
    pub position: Position,
}

impl FirstFault {
    /// For a session that has just visited its failure.
    pub(crate) fn at(session: &Session, arrival: Arrival) -> Result<Option<Self>, SessionError> {
        let is_telling = |failure: &Failure| {
            matches!(
                failure,
                Failure::Test(_)
                    | Failure::ExceptionInTest(_)
                    | Failure::Panic(_)
                    | Failure::Signal { reported: Some(_), .. }
            )
        };
        let Some(failure) = arrival.failure.filter(is_telling) else { return Ok(None) };
        let frame = session.frame()?;
        let address = frame.point.address;
        let loaded = session.snapshot().binary_at(address);
        let place = Place {
            source: arrival.line.or(frame.location).map(|at| (at.file, at.line)),
            function: frame.function,
            binary: loaded.map(|loaded| loaded.binary.clone()),
            address: loaded.map(|loaded| loaded.to_file(address)).unwrap_or_default(),
            is_changed: false,
        };
        Ok(Some(Self { failure, place, position: session.position() }))
    }

    /// One sentence, safe to print.
    pub fn describe(&self) -> String {
        format!("At {}, the failing run {}", self.place.with_function(), self.failure)
    }
}
