//! Everything that reads a recording.

mod printable;
pub mod recording;

pub use printable::{printable, printable_bytes, shell_words};
