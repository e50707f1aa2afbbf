//! The ways in which a replay fails.

use ttd_text::Untrusted;
use ttd_trace_format::{Position, Span};

use crate::machine::Failure;
use crate::recording::{self, Recording};

/// Each message is whole, and safe to print.
#[derive(Debug, thiserror::Error)]
pub enum ReplayError {
    #[error(transparent)]
    Recording(#[from] recording::Error),
    #[error(
        "the replay of {name} left the record at {position}{place}: {what}. If a debugger or another process outside the run wrote to the program's memory or to a file that it had mapped, record it again without that. Otherwise the program did something that cannot be recorded, or this is a bug in ttd; please report it"
    )]
    Diverged { name: String, position: Position, place: String, what: String },
    /// A new worker is very likely to have its own memory elsewhere.
    #[error("the replay worker's own memory is at {}, where the program had its own; try again", .0.start)]
    Collision(Span),
    #[error(
        "{name} used {features}, which this processor lacks; replay it on one that has, or record it again {remedy}"
    )]
    LacksFeatures { name: String, features: String, remedy: &'static str },
    #[error(
        "the sandbox cannot be set up here ({0}), and a trace holds code that runs; if you trust this one, give --no-sandbox"
    )]
    NoSandbox(String),
    /// The worker did not answer, and has been killed.
    #[error("cancelled")]
    Abandoned,
    #[error("the replay worker failed: {0}")]
    Worker(String),
    #[error("cannot write the program's output: {0}")]
    Output(std::io::Error),
}

impl ReplayError {
    /// A worker runs a stranger's code, so its words are not taken as they are.
    pub(crate) fn reported(recording: &Recording, failure: Failure) -> Self {
        let safe = |text: &str| Untrusted::from(text).to_string();
        match failure {
            Failure::Diverged { position, what, .. } => {
                let (name, place) = (recording.name(), describe_place(recording, position));
                Self::Diverged { name, position, place, what: safe(&what) }
            }
            Failure::Damaged(what) => recording.damaged(safe(&what)).into(),
            Failure::Collision(span) => Self::Collision(span),
            Failure::NoSandbox(what) => Self::NoSandbox(safe(&what)),
            Failure::System(what) => Self::Worker(safe(&what)),
        }
    }
}

impl From<std::io::Error> for ReplayError {
    fn from(error: std::io::Error) -> Self {
        Self::Worker(error.to_string())
    }
}

/// `, in FUNCTION (FILE:LINE)`, as far as that is known.
fn describe_place(recording: &Recording, position: Position) -> String {
    let binary = recording.layout_at(position).and_then(|layout| layout.binary_at(position.pc));
    let Ok(Some(loaded)) = binary else { return ", in code of no file".into() };
    let frame = loaded.frames_at(position.pc).into_iter().next();
    let (function, location) =
        frame.map(|frame| (frame.function, frame.location)).unwrap_or_default();
    let location = location.map_or_else(|| loaded.binary.name(), |location| location.to_string());
    Untrusted::from(format!(
        ", in {} ({location})",
        function.as_deref().unwrap_or("a function with no name")
    ))
    .to_string()
}
