//! What the record says happens next in an image.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use ttd_trace_format::{
    Address, Archived, Branches, Chunk, ChunkSummary, Event, EventKind, EventReader, Events, Image,
    ImageId, Position, Tick, Trace,
};

use super::{Edit, EditedPart, Failure};

#[derive(Clone)]
pub struct Script {
    trace: &'static Trace,
    pub image: &'static Image,
    /// The open chunk, and those after it.
    chunks: &'static [Chunk],
    events: Option<Rc<Archived<Events>>>,
    /// The open chunk's next event.
    pub next: Option<Event>,
    /// Where its effects are, and where the items after it start.
    items: (Range<usize>, usize),
    /// By the first tick of their chunk.
    edits: BTreeMap<Tick, Vec<Edit>>,
}

/// The effects of one event, kept alive while the script moves on.
pub struct Items(Rc<Archived<Events>>, Range<usize>);

impl Items {
    pub fn reader(&self) -> EventReader<'_> {
        EventReader::new(&self.0.items[self.1.clone()])
    }
}

impl Script {
    pub fn open(trace: &'static Trace, run: usize, image: ImageId) -> Result<Self, Failure> {
        let found = trace.runs().get(run).and_then(|run| run.images.get(&image));
        let image = found.ok_or_else(|| Failure::Damaged(format!("it has no image {image}")))?;
        let mut script = Self {
            trace,
            image,
            chunks: &image.chunks,
            events: None,
            next: None,
            items: (0..0, 0),
            edits: BTreeMap::new(),
        };
        script.open_chunk()?;
        Ok(script)
    }

    /// Call before the image's first event.
    pub fn edit(&mut self, edits: Vec<Edit>) -> Result<(), Failure> {
        for edit in edits {
            if let EditedPart::Events(chunk) = edit.part {
                self.edits.entry(chunk).or_default().push(edit);
            }
        }
        self.open_chunk()
    }

    fn edited_events(&mut self, chunk: &Chunk) -> Result<Archived<Events>, Failure> {
        let events = self.trace.events(chunk)?;
        let Some(edits) = self.edits.remove(&chunk.summary.first_tick) else { return Ok(events) };
        let misplaced = || Failure::System("an edit lies outside its chunk".into());
        let start = events.items.as_ptr().addr() - events.as_bytes().as_ptr().addr();
        let mut archive = events.as_bytes().to_vec();
        let items = &mut archive[start..start + events.items.len()];
        for Edit { offset, bytes, .. } in edits {
            let place = items.get_mut(offset..offset + bytes.len());
            place.ok_or_else(misplaced)?.copy_from_slice(&bytes);
        }
        Archived::validate(archive).ok_or_else(misplaced)
    }

    fn open_chunk(&mut self) -> Result<(), Failure> {
        let chunk = self.chunks.first();
        self.events = chunk.map(|chunk| self.edited_events(chunk)).transpose()?.map(Rc::new);
        (self.items, self.next) = ((0..0, 0), None);
        self.next_event()
    }

    /// Goes on to a tick, and returns the first of its chunk. Call before the image's first event.
    pub fn seek(&mut self, tick: Tick) -> Result<Tick, Failure> {
        self.chunks = &self.chunks[self.chunks.partition_point(|it| it.summary.end_tick <= tick)..];
        self.open_chunk()?;
        while self.next.is_some_and(|event| event.tick < tick) {
            self.next_event()?;
        }
        let first = self.chunks.first().map(|chunk| chunk.summary.first_tick);
        first.ok_or_else(|| Failure::Damaged("a stored state lies past the end".into()))
    }

    pub fn next_chunk(&mut self) -> Result<(), Failure> {
        self.chunks = self.chunks.get(1..).unwrap_or_default();
        self.open_chunk()
    }

    #[inline]
    pub fn next_event(&mut self) -> Result<(), Failure> {
        let (Some(events), Some(chunk)) = (&self.events, self.chunks.first()) else {
            return Ok(());
        };
        let (start, last) = (self.items.1, self.next);
        let (event, effects, rest) = EventReader::skim(&events.items[start..])?;
        (self.next, self.items) =
            (event, (start..start + effects, events.items.len() - rest.len()));
        let ticks =
            last.map_or(chunk.summary.first_tick, |last| last.tick + 1)..chunk.summary.end_tick;
        let fits = match event {
            Some(event) => ticks.contains(&event.tick),
            None => ticks.is_empty() || chunk.summary.end.is_some(),
        };
        fits.then_some(())
            .ok_or_else(|| Failure::Damaged("a chunk's events do not fit its ticks".into()))
    }

    pub fn items(&self) -> Option<Items> {
        Some(Items(self.events.clone()?, self.items.0.clone()))
    }

    /// The open chunk, and its index among those of the image.
    pub fn chunk(&self) -> Option<(usize, &'static Chunk)> {
        Some((self.image.chunks.len() - self.chunks.len(), self.chunks.first()?))
    }

    /// The open chunk's first tick, and its events up to the next one, with all its code.
    pub fn replayed_part(&self, now: Tick) -> (Tick, Events) {
        let Some((chunk, events)) = self.chunks.first().zip(self.events.as_ref()) else {
            return (now, Events::default());
        };
        let mut events = events.to_native();
        events.items.truncate(self.items.0.start);
        (chunk.summary.first_tick, events)
    }

    pub fn is_over(&self) -> bool {
        self.chunks.is_empty()
    }

    /// The next event or chunk end, and whether the engine stops there without being stepped.
    #[inline]
    pub fn next_stop(&self) -> (Position, bool) {
        let at = |tick, pc| Position { image: self.image.id(), tick, pc };
        match (&self.next, self.chunks.first()) {
            (Some(event), _) => {
                use EventKind::*;
                let exits = matches!(
                    event.kind,
                    Syscall { .. } | Exec { .. } | Input(_) | Switch { waiting_in: Some(_), .. }
                );
                (at(event.tick, event.pc), exits)
            }
            (None, Some(Chunk { summary, .. })) => {
                (at(summary.end_tick, summary.end.map_or(Address(0), |end| end.pc)), true)
            }
            (None, None) => (at(self.image.end_tick(), Address(0)), true),
        }
    }

    /// The open chunk, if it ends at this position.
    #[inline]
    pub fn ending_at(&self, tick: Tick, pc: Address) -> Option<&'static ChunkSummary> {
        let summary = &self.chunks.first()?.summary;
        (self.next.is_none()
            && summary.end_tick == tick
            && summary.end.is_none_or(|end| end.pc == pc))
        .then_some(summary)
    }

    /// Where the branches replayed so far in the open chunk first differ from the recorded ones.
    pub fn first_wrong_tick(&self, replayed: &Branches) -> Option<Tick> {
        let chunk = self.chunks.first()?;
        let recorded = self.trace.branches(chunk).ok()??;
        let (mut ours, mut theirs) = (replayed.reader(), recorded.reader());
        let mut pairs = std::iter::from_fn(|| ours.outcome().zip(theirs.outcome()));
        pairs
            .position(|(ours, theirs)| ours != theirs)
            .map(|index| chunk.summary.first_tick + index as u64)
    }
}
