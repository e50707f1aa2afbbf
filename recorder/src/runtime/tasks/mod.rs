//! Threads and processes: making them, ending them, and taking turns among them.

mod chaos;
mod create;
mod end;
mod exec;
mod futex;
mod gvisor;
mod inspect;
mod lock_waits;
mod robust_locks;
mod save_cache;
mod scheduler;
mod sharers;
mod spinning;
mod task_table;

pub use scheduler::Scheduler;
pub use spinning::Poll;
pub use task_table::{TaskTable, Waiting};

/// How a thread has been waiting lately.
#[derive(Default)]
pub struct WaitHistory {
    spinning: spinning::History,
    locks: lock_waits::History,
}
