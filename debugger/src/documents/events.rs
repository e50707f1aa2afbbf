//! `ttd events`: a run's system calls and signals.

use schemars::JsonSchema;
use serde::Serialize;
use ttd_analysis::runs::events::{EventDescription, ThreadsInCalls, describe, describe_unfinished};
use ttd_replayer::recording::{Error, Recording};
use ttd_text::Untrusted;
use ttd_trace_format::{ImageId, Position};

use super::AsText;

/// System calls and signals, in the order in which they happened.
#[derive(Serialize, JsonSchema)]
pub struct Events {
    pub events: Vec<Event>,
}

#[derive(Serialize, JsonSchema)]
pub struct Event {
    pub position: AsText<Position>,
    /// The kernel's id for the process.
    pub process: u32,
    /// The kernel's id for the thread.
    pub thread: u32,
    /// `syscall` or `signal`.
    pub kind: &'static str,
    pub name: String,
    pub arguments: Vec<Untrusted>,
    /// Null for a signal, and for a call that did not return.
    pub result: Option<i64>,
    /// A name such as `ENOENT`.
    pub error: Option<String>,
    /// All of it on one line, as strace would write it.
    pub text: Untrusted,
    #[serde(skip)]
    sequence: u64,
}

impl Events {
    pub fn read(recording: &Recording, images: &[ImageId]) -> Result<Self, Error> {
        let mut events = Vec::new();
        for &id in images {
            let (image, mut waiting) = (recording.image(id)?, ThreadsInCalls::default());
            let mut add = |event: &ttd_trace_format::Event, description| {
                let EventDescription { sequence, kind, name, arguments, result, error, text } =
                    description;
                events.push(Event {
                    position: AsText(Position { image: id, tick: event.tick, pc: event.pc }),
                    process: image.start.process.0,
                    thread: event.thread.0,
                    kind,
                    name,
                    arguments: arguments.into_iter().map(Into::into).collect(),
                    result,
                    error,
                    text: text.into(),
                    sequence,
                });
            };
            recording.scan_events(image, |event, effects| {
                waiting.follow(event);
                describe(event, effects).into_iter().for_each(|it| add(event, it));
                true
            })?;
            waiting.unfinished().iter().for_each(|event| add(event, describe_unfinished(event)));
        }
        events.sort_by_key(|event| event.sequence);
        Ok(Self { events })
    }
}
