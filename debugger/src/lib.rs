//! The one API under every front end: the command line, the window and the servers.
//!
//! ```no_run
#![doc = include_str!("../examples/where_it_failed.rs")]
//! ```
//!
//! - [`open_session`] gives a cursor in one process of a run, and [`cursor`] has its moves.
//! - [`moment`] reads the stack and the variables there.
//! - [`documents`] answers each command. Its types are the JSON that the commands print.
//! - [`diagnosis`] compares runs, and [`history`] stores and judges the saves of a project.
//! - [`ask`] finds a faulty call by asking which calls are right.
//! - [`suite`] runs a test suite, and diagnoses the tests that fail.
//! - [`task`] runs any of that on another thread, with progress and a way to cancel.
//! - [`record`], [`pack`], [`notes`], [`search`], [`what_if`] and [`fault`] make new files.

pub mod ask;
pub mod cursor;
pub mod diagnosis;
pub mod documents;
pub mod fault;
pub mod history;
pub mod moment;
pub mod notes;
mod open_sessions;
mod opening;
pub mod pack;
pub mod record;
pub mod search;
pub mod suite;
pub mod task;
mod threads;
mod trace_output;
pub mod what_if;

pub use open_sessions::OpenSessions;
pub use opening::{ChoiceError, OpenedRuns, choose_image, failing_first, open_session};
pub use threads::ThreadNumbers;
pub use ttd_analysis::Progress;
pub use ttd_checks::CheckOptions;
use ttd_replayer::JobKind;
pub use ttd_replayer::recording::Library;

/// `ttd` does some of its work by executing itself again. A program that uses this crate calls
/// this first in `main`. In such a process it does that work, and never returns.
pub fn run_if_helper() {
    ttd_recorder::run_if_runtime();
    const JOBS: &[JobKind] = &[
        JobKind::of::<ttd_symbolic::FollowRequest>(),
        JobKind::of::<ttd_checks::HeapJob>(),
        JobKind::of::<ttd_checks::RaceJob>(),
        JobKind::of::<ttd_checks::DeadlockJob>(),
        JobKind::of::<ttd_checks::HistoryJob>(),
    ];
    ttd_replayer::run_if_worker(JOBS);
    ttd_children::reaper::run_if_reaper();
    ttd_suites::run_if_describer();
    suite::run_if_test_recorder();
}
