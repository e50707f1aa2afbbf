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
mod roster;
mod scheduler;
mod seat;

pub use roster::{Roster, Waiting};
pub use scheduler::Scheduler;
pub use seat::Seat;
