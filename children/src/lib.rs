//! The processes that `ttd` starts: recording in one, and leaving none behind.

mod cleanup;
pub mod reaper;
mod recording;

pub use cleanup::Cleanup;
pub use recording::{ChildRecording, RecordingFailure};
