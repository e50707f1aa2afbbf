//! A worker at a known position. No request keeps it busy for long, so that between requests the
//! user can be told of progress, and can cancel.

use std::time::Duration;

use ttd_trace_format::Position;

use crate::ReplayError;
use crate::worker::search::{KeptHit, SearchLeg, SearchResult};
use crate::worker::{Footprint, Reply, Request, Worker, out_of_turn};

/// About the longest that one request takes.
pub const TIME_SLICE: Duration = Duration::from_millis(50);

pub struct Replica {
    pub worker: Worker,
    pub position: Position,
    /// The record has nothing more.
    ended: bool,
}

impl Replica {
    /// Takes a worker on to `position`.
    pub fn new(worker: Worker, position: Position) -> Result<Self, ReplayError> {
        let mut replica = Self { worker, position: Position::default(), ended: false };
        replica.advance(position, Duration::MAX)?;
        Ok(replica)
    }

    pub fn fork(&mut self) -> Result<Self, ReplayError> {
        Ok(Self { worker: self.worker.fork()?, ..*self })
    }

    pub fn has_reached(&self, bound: Position) -> bool {
        self.ended || self.position >= bound
    }

    pub fn advance(&mut self, bound: Position, time: Duration) -> Result<(), ReplayError> {
        match self.worker.ask(&Request::Advance { bound, time })? {
            Reply::At { position, ended } => self.arrive(position, ended, false),
            _ => Err(out_of_turn()),
        }
    }

    /// What has run and been written since this was last asked.
    pub fn take_footprint(&mut self) -> Result<Footprint, ReplayError> {
        match self.worker.ask(&Request::TakeFootprint)? {
            Reply::Footprint(footprint) => Ok(footprint),
            _ => Err(out_of_turn()),
        }
    }

    /// One leg of the search that the worker was last aimed at.
    pub fn search(
        &mut self,
        bound: Position,
        passed: Option<Position>,
        keep: KeptHit,
    ) -> Result<SearchResult, ReplayError> {
        match self.worker.ask(&Request::Search(SearchLeg {
            bound,
            passed,
            keep,
            time: TIME_SLICE,
        }))? {
            Reply::Found(found) => {
                self.arrive(found.position, found.ended, !found.hits.is_empty()).map(|()| found)
            }
            _ => Err(out_of_turn()),
        }
    }

    /// A worker that got nowhere would otherwise be asked again for ever.
    fn arrive(
        &mut self,
        position: Position,
        ended: bool,
        has_news: bool,
    ) -> Result<(), ReplayError> {
        if position < self.position || position == self.position && !ended && !has_news {
            return Err(out_of_turn());
        }
        (self.position, self.ended) = (position, ended);
        Ok(())
    }
}
