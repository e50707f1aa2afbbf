//! Finds heap errors and data races in a recorded run, with no rebuild.
//!
//! Each check is one pass over a replay, made inside the worker. `follow` shows a checker every
//! instruction, and every call of the library `routines` that are judged by their meaning. A `code_map`
//! tells it whose code is where. A [`Finding`] holds only positions, to which the client goes back
//! for the stacks.

mod code_map;
mod deadlock;
mod finding;
mod follow;
mod heap;
mod races;
mod routines;
mod text_ranges;
mod thread_calls;
mod variable_names;

use std::time::Duration;

pub use deadlock::{DeadlockJob, check_deadlock};
pub use finding::{Finding, FindingKind, Moment, Role};
pub use heap::history::{HistoryJob, PointedBlock, blocks_at};
pub use heap::{HeapJob, check_heap};
pub use races::{RaceJob, check_races};

/// What one check of one process has to say.
#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    /// What it could not look at, each a phrase.
    pub limits: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct CheckOptions {
    pub skips_heap: bool,
    pub leaks: bool,
    /// Also what lies wholly in system libraries.
    pub system_code: bool,
    /// For how long other orders of the accesses are tried, to learn which race mattered.
    pub experiment_time: Duration,
}

impl Default for CheckOptions {
    fn default() -> Self {
        Self {
            skips_heap: false,
            leaks: false,
            system_code: false,
            experiment_time: Duration::from_secs(20),
        }
    }
}
