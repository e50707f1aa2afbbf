//! The runs that an analysis is given: their roles, their processes and threads, and their events.
//! Also how work on them is shared between processors, and how it reports its progress.

pub mod events;
pub(crate) mod parallel;
pub(crate) mod progress;
pub(crate) mod roles;
pub(crate) mod scope;
pub(crate) mod side;
pub(crate) mod thread_names;
