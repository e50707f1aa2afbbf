//! Serves a recording to other programs, each in its own protocol.

pub mod gdb;
