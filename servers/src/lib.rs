//! Serves a recording to other programs, each in its own protocol.

mod client_streams;
pub mod dap;
pub mod gdb;
pub mod mcp;

pub use client_streams::ClientStreams;
