//! The process that replays. A trace is a stranger's machine code, so the worker is confined by
//! seccomp before it runs any, and its client takes nothing that it says on trust.
//!
//! A worker is `ttd` executed again. It answers one request at a time on a socket. A checkpoint is
//! an idle fork of one. A worker and its forks are one process group, which none of them can leave.

mod client;
mod files;
mod footprint;
mod fork_gate;
mod gather;
mod listener;
mod memory_limit;
mod memory_meter;
mod protocol;
pub(crate) mod run_observed;
mod sandbox;
pub(crate) mod search;
mod serve;
mod socket;
mod threads;
pub(crate) mod transcribe;
mod usage;
mod worker_guard;

pub(crate) use self::listener::ProgressListener;
pub(crate) use client::{Worker, WorkerPool, out_of_turn, with_retries};
pub(crate) use footprint::Footprint;
pub(crate) use gather::BufferPart;
pub use gather::WrittenBuffer;
pub(crate) use protocol::{LONGEST_READ, Output, Reply, Request, byte_vector};
pub use sandbox::SandboxOptions;
pub use serve::{JobKind, WorkerJob, run_if_worker};
pub use threads::{ThreadRegisters, ThreadState};
pub(crate) use usage::ResourceUsage;
