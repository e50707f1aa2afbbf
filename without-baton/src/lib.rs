//! All that a thread of the runtime runs while it does not hold the baton.
//!
//! The threads are raw `clone`s that share one thread-local storage, so only the baton's holder may
//! allocate, take a lock or call libc. The compiler keeps that rule in three steps:
//!
//! - This crate has neither `std` nor `alloc`, so it cannot name a type that allocates.
//! - Only this crate can give the baton up, and each function of [`baton`] that does so returns with
//!   the baton held again, or never returns.
//! - Meanwhile they run only a [`Work`](work::Work), which no other crate can make.
//!
//! The signal handler and the start of a new thread are here too.
//!
//! Two things are not checked. The engine is a dependency and does have `std`: use only its `host`
//! module, `claim_fault` and `interrupt`, which do not allocate. And a panic runs the runtime's hook,
//! which allocates its message before it ends the process.
#![no_std]

pub mod baton;
pub mod failure;
pub mod fuse;
pub mod futex;
mod handler;
mod new_thread;
mod output_order;
pub mod signals;
mod thread_slot;
pub mod work;

pub use handler::{Disposition, RESTART, set_disposition};
pub use new_thread::start_thread;
pub use output_order::OutputOrder;
pub use thread_slot::ThreadSlot;
