//! Stateful breakpoints, after Bodden (ESEC/FSE 2011): a regular expression over labelled events,
//! matched separately for each value of the events' parameters.
//!
//! The client reads the [`Monitor`] and turns its events into addresses and bytecode, again each
//! time that code is mapped. A worker does the rest in one forward pass, and sends only matches.
//! Whether a position is a match depends on all that came before it, so travel in either direction
//! stops at the positions that this pass found.

mod definition;
mod file;
mod observer;
mod pattern;
mod placing;
mod protocol;
mod report;
mod search;
mod slicing;
mod supplied;
mod table;

pub use definition::{Monitor, MonitorAuthor, MonitorError, TriggerKind};
pub(crate) use observer::MonitorObserver;
pub(crate) use protocol::{MonitorFindings, MonitorRequest};
pub use report::{Match, MatchedEvent, MonitorReport};
pub use search::{MonitorSearch, SearchError};
pub use table::{EventRow, MonitorTable};
