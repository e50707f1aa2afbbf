//! Threads and processes: making them, ending them, and taking turns among them.

mod baton;
mod bequeath;
mod chaos;
mod create;
mod end;
mod exec;
mod futex;
mod gvisor;
mod inspect;
mod lock_waits;
mod robust_locks;
mod roster;
mod scheduler;
mod seat;
mod sharers;
mod spinning;

pub use roster::{Roster, Waiting};
pub use scheduler::Scheduler;
pub use seat::Seat;
pub use spinning::Poll;

/// How a thread has been waiting lately.
#[derive(Default)]
pub struct WaitHistory {
    spinning: spinning::History,
    locks: lock_waits::History,
}
