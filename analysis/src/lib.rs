//! Compares recorded runs without running them.
//!
//! [`compare`] is the way in. It chooses the images to look at (`scope`), decides which of their
//! code is the program's own (`program`), and pairs that code between two builds (`pairing`). A
//! `walk` then turns each run into `marks`, one strand of them for each thread. The `survey` keeps
//! only a set of statements and a trail of hashes; where two trails differ, `parting` walks again
//! to find the very mark, and `divergence` puts it in the user's terms.

mod births;
mod comparison;
mod dataflow;
mod divergence;
pub mod events;
mod foreign_symbols;
mod marks;
mod pairing;
mod parallel;
mod parting;
mod program;
mod runs;
mod scope;
pub mod slice;
mod statement;
mod survey;
mod suspects;
mod walk;
mod wording;

pub use comparison::{Comparison, Subject, compare};
pub use divergence::{Cause, Departure, Divergence, StackFrame, Way};
pub use runs::Runs;
pub use statement::{Place, Side};
pub use suspects::Suspect;
pub use wording::counted;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Recording(#[from] ttd_replayer::recording::Error),
    /// The runs are sound, but there is nothing in them to compare. The message says what to do.
    #[error("{0}")]
    Incomparable(String),
}

/// Stands for a value within one process. Collisions are as rare as for any 64-bit hash.
fn fingerprint(value: impl std::hash::Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest()
}
