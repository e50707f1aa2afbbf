//! Everything that reads a recording.

mod cache;
mod error;
pub mod flow;
pub mod machine;
pub mod monitor;
pub mod recording;
pub mod session;
mod verify;
pub mod what_if;
mod worker;

pub use error::ReplayError;
pub use ttd_engine::transcript;
pub use verify::{Extract, Extracted, WantedBytes, edited, extract, replay};
pub use worker::{JobKind, SandboxOptions, WorkerJob, WrittenBuffer, run_if_worker};
