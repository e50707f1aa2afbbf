//! Everything that reads a recording.

mod counts;
mod error;
pub mod flow;
pub mod machine;
pub mod monitor;
mod printable;
pub mod recording;
pub mod session;
mod verify;
mod worker;

pub use counts::{counted, grouped};
pub use error::ReplayError;
pub use printable::{printable, printable_bytes, shell_words};
pub use ttd_engine::transcript;
pub use verify::{Extract, Extracted, Wanted, edited, extract, replay};
pub use worker::{Buffer, SandboxOptions, WorkerJobRunner, run_if_worker};
