//! Everything that reads a recording.

pub mod flow;
mod printable;
pub mod recording;

pub use printable::{printable, printable_bytes, shell_words};
