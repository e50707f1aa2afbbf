//! What the recorded run was told by the outside world, sorted for a what-if run to look up.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_trace_format::{
    Archived, Chunk, Effect, Ending, Event, EventKind, EventReader, Events, InputKind, Mappings,
    Role, ThreadId, Tick,
};

use super::recorded_files::RecordedFiles;
use crate::machine::{Failure, Machine};

/// How many bytes of events are held from before the first intervention, and from after it.
const MOST_BEFORE: u64 = 64 << 20;
const MOST_AFTER: u64 = 256 << 20;

/// What an event answers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Topic {
    Call(u32),
    Input(u8),
    Memory,
}

impl Topic {
    pub fn of_input(kind: InputKind) -> Self {
        Self::Input(kind as u8)
    }
}

pub struct Answer {
    pub event: Event,
    chunk: Rc<Archived<Events>>,
    /// Where its items begin.
    offset: usize,
}

impl Answer {
    pub fn effects(&self) -> Vec<Effect<'_>> {
        let mut reader = EventReader::new(&self.chunk.items[self.offset..]);
        // They were read without an error when the record was.
        std::iter::from_fn(|| reader.next_effect().ok()?).collect()
    }

    /// The arguments and the result, if it is a system call.
    pub fn call(&self) -> Option<([u64; 6], i64)> {
        match self.event.kind {
            EventKind::Syscall { arguments, result, .. } => Some((arguments, result)),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Record {
    /// Each in order of time.
    answers: FxHashMap<Topic, Vec<Answer>>,
    pub files: RecordedFiles,
    /// When each output was written, and its number.
    outputs: Vec<(Tick, u64)>,
    /// Other processes of the run may have taken any numbers after those.
    has_other_images: bool,
    pub last_sequence: u64,
    pub last_thread: ThreadId,
    /// When the program last found that something else had written its shared memory.
    pub last_shared_write: Option<Tick>,
    /// Signals that a handler caught, in an image that then exited.
    pub survived_signals: FxHashSet<u8>,
}

/// The tick at which the chunks, taken in this order, come to more than `bytes`.
fn edge<'a>(chunks: impl Iterator<Item = &'a Chunk>, bytes: u64) -> Option<Tick> {
    let mut total = 0;
    let mut beyond = chunks.skip_while(|chunk| {
        let is_within = total <= bytes;
        total += chunk.events_size().unpacked;
        is_within
    });
    beyond.next().map(|chunk| chunk.summary.first_tick)
}

impl Record {
    /// Of the machine's image, and of those that it was forked from.
    pub fn read(machine: &Machine) -> Result<Self, Failure> {
        let (image, now) = (machine.script.image, machine.engine.tick());
        let lineage = machine.trace.runs()[machine.run].lineage(image.id());
        let ends = lineage.iter().skip(1).map(|child| child.first_tick()).chain([Tick(u64::MAX)]);
        let chunks = lineage.iter().zip(ends).flat_map(|(image, end)| {
            let own = image.chunks.iter().take_while(move |it| it.summary.first_tick < end);
            own.filter(|chunk| chunk.summary.events > 0).map(move |chunk| (chunk, end))
        });
        let chunks: Vec<(&Chunk, Tick)> = chunks.collect();
        let (before, after) =
            chunks.split_at(chunks.partition_point(|it| it.0.summary.end_tick <= now));
        let last_unheld = edge(before.iter().rev().map(|it| it.0), MOST_BEFORE);
        let first_unread = edge(after.iter().map(|it| it.0), MOST_AFTER).unwrap_or(Tick(u64::MAX));

        let mut record = Self {
            last_thread: image.start.process,
            has_other_images: machine.trace.runs()[machine.run].images.len() > 1,
            ..Self::default()
        };
        let mut mappings = Mappings::default();
        for (chunk, end) in chunks.iter().take_while(|it| it.0.summary.first_tick < first_unread) {
            let is_held = Some(chunk.summary.first_tick) > last_unheld;
            let events = Rc::new(machine.trace.events(chunk)?);
            let (mut reader, mut offset) = (events.reader(), 0);
            while let Some(event) = reader.next_event()?.filter(|event| event.tick < *end) {
                record.note(&event, reader.effects(), &mut mappings);
                record.files.note(&event, reader.effects(), is_held);
                let topic = match event.kind {
                    EventKind::Syscall { number, .. } => Some(Topic::Call(number)),
                    EventKind::Input(kind) => Some(Topic::of_input(kind)),
                    EventKind::MemoryChanged => Some(Topic::Memory),
                    _ => None,
                };
                if let Some(topic) = topic.filter(|_| is_held) {
                    let answer = Answer { event, chunk: events.clone(), offset };
                    record.answers.entry(topic).or_default().push(answer);
                }
                offset = events.items.len() - reader.rest().len();
            }
        }
        if !matches!(image.ending, Ending::Exited(_)) {
            record.survived_signals.clear();
        }
        Ok(record)
    }

    fn note(&mut self, event: &Event, effects: &[Effect<'_>], mappings: &mut Mappings) {
        if let EventKind::Syscall { sequence, .. } | EventKind::Signal { sequence, .. } = event.kind
        {
            self.last_sequence = self.last_sequence.max(sequence.min(u64::MAX / 2));
        }
        for effect in effects {
            mappings.apply(effect);
            match (*effect, event.kind) {
                (Effect::Output { order, .. }, _) => self.outputs.push((event.tick, order)),
                (Effect::Spawn { thread, .. }, _) => {
                    self.last_thread = self.last_thread.max(thread)
                }
                (Effect::EnterHandler(_), EventKind::Signal { number, .. }) => {
                    self.survived_signals.insert(number);
                }
                (Effect::Write { address, .. }, EventKind::MemoryChanged)
                    if mappings.at(address).is_some_and(|it| it.1.role == Role::Shared) =>
                {
                    self.last_shared_write = Some(event.tick);
                }
                _ => {}
            }
        }
    }

    pub fn answers(&self, topic: Topic) -> &[Answer] {
        self.answers.get(&topic).map_or(&[], Vec::as_slice)
    }

    /// The number that the first output from this tick on takes.
    pub fn next_output_at(&self, tick: Tick) -> u64 {
        let before = &self.outputs[..self.outputs.partition_point(|it| it.0 < tick)];
        let next = before.last().map_or(0, |(_, order)| order.saturating_add(1));
        if self.has_other_images { next.max(1 << 40) } else { next }
    }
}
