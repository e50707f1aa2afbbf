//! Where one image's frames go: to the file, to the run's window, or nowhere until it starts late.

use std::io;
use std::sync::Arc;

use ttd_trace_format::{
    Address, Backing, Branches, ChunkSummary, Effect, EncodedFrame, Ending, Event, EventKind,
    Events, ImageEnd, ImageStart, Item, LateStart, Origin, Span, StateHead, Tick,
};

use super::run::Run;
use super::trace_file::lock;

pub struct ImageOutput {
    run: Arc<Run>,
    start: ImageStart,
    /// Nothing is kept until its first state begins, and then until that ends it is `is_starting`.
    pub is_waiting: bool,
    is_starting: bool,
}

/// A copy of a process cannot be replayed from its parent if it starts late, so it counts as a new program.
pub fn late_image_start(start: &ImageStart) -> io::Result<EncodedFrame> {
    let origin = start.origin.creator().map_or(Origin::Root, Origin::Exec);
    EncodedFrame::image_start(&ImageStart { origin, ..start.clone() })
}

/// What comes between the pages of an image's first state and the frame that closes it.
pub fn late_start(start: &ImageStart, head: &StateHead) -> [io::Result<EncodedFrame>; 2] {
    let (key, first_tick) = (start.key, Tick(head.position.tick.0.saturating_sub(1)));
    let files = head.mappings.iter().filter_map(|(_, mapping)| match mapping.backing {
        Backing::File { id, .. } => Some(id),
        Backing::Zeros => None,
    });
    let others = Vec::from_iter(head.threads.iter().filter(|it| it.id != start.process));
    let mut items = Vec::new();
    for &(span, mapping) in &head.mappings {
        Item::Effect(Effect::Map { span, mapping }).append_to(&mut items);
    }
    for other in &others {
        let (thread, process, stack, fs_base) = (other.id, other.process, Address(0), Address(0));
        Item::Effect(Effect::Spawn { thread, process, stack, fs_base }).append_to(&mut items);
    }
    let (flags, registers, repeats_left, memory, pc) = Default::default();
    let (tick, thread, resume, kind) =
        (first_tick, head.running, head.position.pc, EventKind::Start);
    Item::Event(Event { tick, thread, pc, resume, flags, registers, repeats_left, memory, kind })
        .append_to(&mut items);
    let new_targets = head.new_targets.clone();
    let branches = Branches { ticks: 1, outcomes: vec![0], targets: Vec::new(), new_targets };
    let sharers = others.iter().filter(|it| it.process != start.process).map(|it| it.process);
    let summary = ChunkSummary {
        key,
        first_tick,
        end_tick: first_tick + 1,
        events: 1,
        new_threads: others.iter().filter(|it| it.id != it.process).count() as u32,
        new_sharers: sharers.collect(),
        branch_digest: branches.digest(),
        end: None,
    };
    [
        EncodedFrame::late_start(&LateStart { key, first_tick, files: files.collect() }),
        EncodedFrame::chunk(summary, Some(&branches), &Events { items, code: Vec::new() }),
    ]
}

impl ImageOutput {
    pub fn begin(run: &Arc<Run>, start: ImageStart, starts_late: bool) -> Self {
        match &run.window {
            Some(window) => lock(window).begin_image(start.clone(), starts_late),
            None if starts_late => {}
            None => run.append(EncodedFrame::image_start(&start)),
        }
        Self { run: run.clone(), start, is_waiting: starts_late, is_starting: false }
    }

    pub fn chunk(&self, encode: impl FnOnce() -> io::Result<EncodedFrame>) {
        match ((!self.is_waiting).then(encode), &self.run.window) {
            (None, _) => {}
            (Some(Ok(frame)), Some(window)) => lock(window).add_chunk(self.start.key.image, frame),
            (Some(frame), _) => self.run.append_after_files(frame),
        }
    }

    pub fn begin_state(&mut self) {
        self.is_starting = std::mem::take(&mut self.is_waiting);
        if self.is_starting && self.run.window.is_none() {
            self.run.append(late_image_start(&self.start));
        }
    }

    pub fn state_pages(&self, spans: Vec<Span>, bytes: &[u8]) {
        match (EncodedFrame::state_pages(self.start.key, spans, bytes), &self.run.window) {
            (Ok(frame), Some(window)) => lock(window).add_pages(self.start.key.image, frame),
            (frame, _) => self.run.append_state(frame),
        }
    }

    pub fn end_state(&self, head: StateHead) {
        if let Some(window) = &self.run.window {
            return lock(window).add_state(self.start.key.image, head);
        }
        if self.is_starting {
            late_start(&self.start, &head)
                .into_iter()
                .for_each(|it| self.run.append_after_files(it));
        }
        self.run.append_state(EncodedFrame::state(self.start.key, &head));
    }

    pub fn end(self, ending: Ending) {
        let key = self.start.key;
        match &self.run.window {
            Some(window) => lock(window).end_image(key.image, ending),
            None if self.is_waiting => {}
            None => self.run.append_after_files(EncodedFrame::image_end(&ImageEnd { key, ending })),
        }
    }
}
