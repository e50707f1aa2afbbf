//! The processes that `ttd` starts: recording in one, and leaving none behind.
//!
//! A child is ended by its [`Lifeline`]. One whose descendants may leave its process group runs under
//! a [`reaper`], which holds the lifeline for them. A command that also has temporary folders, or a
//! child that uses the terminal, keeps those in a [`Cleanup`].

mod cleanup;
mod lifeline;
pub mod reaper;
mod recording;
mod signals;

pub use cleanup::Cleanup;
pub use lifeline::Lifeline;
pub use recording::{ChildRecording, RecordingFailure};
pub use signals::on_signals;
