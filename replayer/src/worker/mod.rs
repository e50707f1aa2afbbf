//! The process that replays. A trace is a stranger's machine code, so the worker is confined by
//! seccomp before it runs any, and its client takes nothing that it says on trust.
//!
//! A worker is `ttd` executed again. It answers one request at a time on a socket. A checkpoint is
//! an idle fork of one; every fork is a child of the client, which ends it by its id.

mod client;
mod protocol;
mod sandbox;
mod serve;
mod socket;

pub(crate) use client::{Worker, Workshop};
pub(crate) use protocol::{Output, Request};
pub use serve::run_if_worker;
