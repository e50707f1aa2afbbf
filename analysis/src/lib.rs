//! Compares recorded runs.
//!
//! [`compare`] is the way in. It chooses the images to look at (`scope`), decides which of their
//! code is the program's own (`program`), and pairs that code between two builds (`pairing`). A
//! `walk` then turns each run into `marks`, which make up its `course` and its `survey`. The
//! `alignment` matches two courses, and `divergence` puts where they part in the user's terms. So
//! far nothing has been run. Only `values` and `writes` replay the two, after which `sameness` gives
//! the verdict.

mod alignment;
mod births;
mod calls;
mod comparison;
mod course;
pub mod dataflow;
mod divergence;
pub mod events;
mod excerpt;
mod failure;
mod foreign_symbols;
mod marks;
mod neighbours;
mod pairing;
mod parallel;
mod program;
mod progress;
pub mod regress;
mod runs;
mod sameness;
mod scope;
pub mod slice;
mod source_line;
mod statement;
mod subject;
mod survey;
mod suspects;
mod values;
mod walk;
mod wording;
mod writes;

pub use alignment::{AlignedStrand, Alignment, Cell, Region, Row};
pub use calls::{Call, Fate};
pub use comparison::{Comparison, DEFAULT_VALUE_BUDGET, Options, compare};
pub use divergence::{Cause, Departure, Divergence, StackFrame, Way};
pub use failure::FirstFault;
pub use marks::SiteId;
pub use neighbours::Neighbour;
pub use progress::{Progress, Stage};
pub use runs::{Runs, roles};
pub use statement::{Place, Side, telling_tail};
pub use subject::Subject;
pub use suspects::{Formula, Ranking, Suspect};
pub use values::{Findings, Holder, Noise, Operand, ValueDivergence};
pub use wording::{counted, grouped};
pub use writes::Destination;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Recording(#[from] ttd_replayer::recording::Error),
    /// The runs are sound, but there is nothing in them to compare. The message says what to do.
    #[error("{0}")]
    Incomparable(String),
    #[error(transparent)]
    Session(#[from] ttd_replayer::session::SessionError),
    #[error("cannot use a temporary file ({0}); set TMPDIR to a folder that has room")]
    Scratch(std::io::Error),
    #[error("cancelled")]
    Cancelled,
}

/// Stands for a value within one process. Collisions are as rare as for any 64-bit hash.
pub fn fingerprint(value: impl std::hash::Hash) -> u64 {
    let mut hasher = twox_hash::XxHash3_64::new();
    value.hash(&mut hasher);
    std::hash::Hasher::finish(&hasher)
}
