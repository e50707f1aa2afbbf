//! Makes the run that is missing, by symbolic execution over recorded paths.
//!
//! A `job` says which bytes of a command's input may vary. Each input is recorded in a confined
//! `trial`. A worker then `follow`s the recording, and `x86` turns what touched those bytes into the
//! `term`s of a `path` condition. The `solver` finds the nearest input on which one decision of it goes
//! another way. [`explain`] and [`reach`] differ in which decisions they try, and when they stop.
//! [`reduce`] and [`drive`] use the same trials, and choose their inputs without following a path.

mod assumptions;
mod condition;
mod context;
mod distance;
pub mod drive;
pub mod explain;
mod follow;
mod job;
mod path;
pub mod reach;
pub mod reduce;
mod solver;
mod term;
mod trial;
mod trial_pool;
mod x86;

pub use job::{SearchJob, SearchedProgram, VariedInput, VariedSource};
pub use path::FollowRequest;
pub use trial::{Trial, confine};
pub use trial_pool::{Effort, SearchSettings};
use ttd_replayer::session::SessionError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The message says what to do.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error("cannot use a temporary folder ({0}); set TMPDIR to one that has room")]
    Scratch(#[from] std::io::Error),
}

impl From<ttd_replayer::recording::Error> for Error {
    fn from(error: ttd_replayer::recording::Error) -> Self {
        Self::Session(error.into())
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T, Error> {
    Err(Error::Refused(message.into()))
}
