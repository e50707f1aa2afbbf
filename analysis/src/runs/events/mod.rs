//! What happened to an image from outside, read from its events alone.

mod describe;

use std::ops::{ControlFlow, Range};

pub use describe::{EventDescription, ThreadsInCalls, describe, describe_unfinished};
use ttd_replayer::recording::{Error, Recording, signal_name};
use ttd_replayer::session::ReplayProgress;
use ttd_trace_format::{Effect, EventKind, ImageId, Position, ThreadId, Tick};

/// Each takes about a hundred bytes.
const MOST_DESCRIBED: usize = 500_000;

/// Each list is in order of time.
#[derive(Default)]
pub struct EventLists {
    /// System calls and signals, as strace would write them.
    pub calls: Vec<(Position, String)>,
    /// How many more calls came after those.
    pub omitted: usize,
    /// Each with its name.
    pub signals: Vec<(Position, String)>,
    /// The calls that wrote to standard output or error.
    pub outputs: Vec<Position>,
    /// In order of creation, each with the times at which it ran.
    pub threads: Vec<(ThreadId, Vec<Range<Tick>>)>,
}

impl EventLists {
    /// If `progress` breaks, the journal ends there.
    pub fn read(
        recording: &Recording,
        id: ImageId,
        progress: &mut dyn FnMut(ReplayProgress) -> ControlFlow<()>,
    ) -> Result<Self, Error> {
        let image = recording.image(id)?;
        let (first, end) = (image.first_tick(), image.end_tick());
        let mut journal = Self::default();
        journal.turns_of(image.start.process);
        let (mut running, mut since) = (image.start.process, first);
        recording.scan_events(image, |event, effects| {
            let position = Position { image: id, tick: event.tick, pc: event.pc };
            match event.kind {
                EventKind::Switch { to, .. } => {
                    journal.turns_of(running).push(since..event.tick);
                    (running, since) = (to, event.tick);
                }
                EventKind::Signal { number, .. } => {
                    journal.signals.push((position, signal_name(number)));
                }
                _ => {}
            }
            for effect in effects {
                if let Effect::Spawn { thread, .. } = *effect {
                    journal.turns_of(thread);
                }
            }
            if effects.iter().any(|effect| matches!(effect, Effect::Output { .. })) {
                journal.outputs.push(position);
            }
            if journal.calls.len() < MOST_DESCRIBED {
                journal.calls.extend(describe(event, effects).map(|call| (position, call.text)));
            } else if let EventKind::Syscall { .. } | EventKind::Signal { .. } = event.kind {
                journal.omitted += 1;
            }
            progress(ReplayProgress::new(event.tick - first, end - first)).is_continue()
        })?;
        journal.turns_of(running).push(since..end);
        Ok(journal)
    }

    fn turns_of(&mut self, thread: ThreadId) -> &mut Vec<Range<Tick>> {
        let index = self.threads.iter().rposition(|(id, _)| *id == thread).unwrap_or_else(|| {
            self.threads.push((thread, Vec::new()));
            self.threads.len() - 1
        });
        &mut self.threads[index].1
    }
}
