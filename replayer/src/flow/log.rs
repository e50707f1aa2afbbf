//! A cursor over an image's chunks, with one chunk open at a time.

use std::collections::VecDeque;
use std::sync::Arc;

use ttd_trace_format::{
    Address, Archived, Chunk, CodeVersion, Effect, Error as TraceError, Event, EventReader, Events,
    ImageId, Tick,
};

use super::graph::{FlowGraph, FlowNodeId};
use crate::recording::{Error, Recording};

#[derive(Clone)]
pub struct LogReader {
    image: ImageId,
    next_chunk: usize,
    first_tick: Tick,
    end_tick: Tick,
    outcomes: Vec<u8>,
    target_ids: std::vec::IntoIter<u32>,
    /// By target id.
    targets: Vec<FlowNodeId>,
    /// Taken only as they are reached, because a forked child must not inherit later ones.
    new_targets: std::vec::IntoIter<Address>,
    events: Option<Arc<Archived<Events>>>,
    /// Where the items of the event taken last begin.
    taken_at: usize,
    /// Where the items of the next event begin.
    next_at: usize,
    /// The next event, once read, and where its items end.
    next: Option<(Event, usize)>,
    code: VecDeque<CodeVersion>,
}

impl LogReader {
    pub fn new(image: ImageId, first_tick: Tick, targets: Vec<FlowNodeId>) -> Self {
        Self {
            image,
            next_chunk: 0,
            first_tick,
            end_tick: first_tick,
            outcomes: Vec::new(),
            target_ids: Vec::new().into_iter(),
            targets,
            new_targets: Vec::new().into_iter(),
            events: None,
            taken_at: 0,
            next_at: 0,
            next: None,
            code: VecDeque::new(),
        }
    }

    pub fn known_targets(&self) -> &[FlowNodeId] {
        &self.targets
    }

    /// Opens the chunk that holds `tick`, and reads the next event. False past the last chunk.
    pub fn reach(&mut self, tick: Tick, graph: &mut FlowGraph) -> Result<bool, Error> {
        while tick >= self.end_tick {
            let recording = graph.layout().recording().clone();
            self.read_event().map_err(|cause| recording.error(cause))?;
            if self.target_ids.len() > 0 || self.next.is_some() {
                let what = format!("the chunk before tick {tick} logs more than its path uses");
                return Err(recording.damaged(what));
            }
            let Some(chunk) = recording.image(self.image)?.chunks.get(self.next_chunk) else {
                return Ok(false);
            };
            self.targets.extend(self.new_targets.by_ref().map(|target| graph.node_at(target)));
            self.open(&recording, chunk)?;
        }
        self.read_event().map_err(|cause| graph.layout().recording().error(cause))?;
        Ok(true)
    }

    fn open(&mut self, recording: &Recording, chunk: &Chunk) -> Result<(), Error> {
        let branches = recording.branches(chunk)?;
        let events = recording.trace().events(chunk).map_err(|cause| recording.error(cause))?;
        self.target_ids = branches.reader().target_ids().into_iter();
        self.new_targets = branches.new_targets().collect::<Vec<_>>().into_iter();
        self.outcomes = branches.outcomes.to_vec();
        self.code.extend(events.code.iter().map(|version| CodeVersion {
            tick: Tick(version.tick.0.to_native()),
            address: Address(version.address.0.to_native()),
            bytes: version.bytes.to_vec(),
        }));
        (self.first_tick, self.end_tick) = (chunk.summary.first_tick, chunk.summary.end_tick);
        (self.events, self.taken_at, self.next_at) = (Some(events.into()), 0, 0);
        self.next_chunk += 1;
        Ok(())
    }

    fn items(&self) -> &[u8] {
        self.events.as_ref().map_or(&[], |events| &events.items)
    }

    fn read_event(&mut self) -> Result<(), TraceError> {
        if self.next.is_none() {
            let mut reader = EventReader::new(&self.items()[self.next_at..]);
            let event = reader.next_event()?;
            self.next = event.map(|event| (event, self.items().len() - reader.rest().len()));
        }
        Ok(())
    }

    /// The first tick that is more than a branch in the open chunk.
    pub fn calm_until(&self) -> Tick {
        let event = self.next.as_ref().map(|(event, _)| event.tick);
        let code = self.code.front().map(|version| version.tick);
        [event, code].into_iter().flatten().fold(self.end_tick, Tick::min)
    }

    /// The bit of a tick in the open chunk.
    #[inline(always)]
    pub fn outcome(&self, tick: Tick) -> bool {
        let index = tick.0.wrapping_sub(self.first_tick.0);
        self.outcomes.get((index / 8) as usize).is_some_and(|byte| byte >> (index % 8) & 1 == 1)
    }

    /// The bits from a tick in the open chunk on, unless the chunk is about to end.
    #[inline(always)]
    pub fn outcomes_from(&self, tick: Tick) -> Option<u32> {
        let index = tick.0.wrapping_sub(self.first_tick.0);
        let bytes = self.outcomes.get((index / 8) as usize..)?.first_chunk()?;
        Some((u64::from_le_bytes(*bytes) >> (index % 8)) as u32)
    }

    /// Those that are left in the open chunk.
    #[inline(always)]
    pub fn target_ids(&self) -> &[u32] {
        self.target_ids.as_slice()
    }

    #[inline(always)]
    pub fn skip_targets(&mut self, count: usize) {
        if let Some(last) = count.checked_sub(1) {
            self.target_ids.nth(last);
        }
    }

    #[inline(always)]
    pub fn target(&mut self, graph: &mut FlowGraph) -> Option<FlowNodeId> {
        let id = self.target_ids.next()? as usize;
        self.targets.get(id).copied().or_else(|| self.new_target(id, graph))
    }

    #[cold]
    fn new_target(&mut self, id: usize, graph: &mut FlowGraph) -> Option<FlowNodeId> {
        while self.targets.len() <= id {
            self.targets.push(graph.node_at(self.new_targets.next()?));
        }
        Some(self.targets[id])
    }

    pub fn take_code_version(&mut self, now: Tick) -> Option<CodeVersion> {
        self.code.pop_front_if(|version| version.tick <= now)
    }

    pub fn next_event(&self) -> Option<Event> {
        self.next.map(|(event, _)| event)
    }

    pub fn take_event(&mut self) {
        if let Some((_, end)) = self.next.take() {
            self.taken_at = std::mem::replace(&mut self.next_at, end);
        }
    }

    /// The effects of the event taken last, until another chunk opens.
    pub fn taken_effects(&self) -> Vec<Effect<'_>> {
        let mut reader = EventReader::new(&self.items()[self.taken_at..self.next_at]);
        // These items were read once already.
        let _ = reader.next_event();
        reader.effects().to_vec()
    }
}
