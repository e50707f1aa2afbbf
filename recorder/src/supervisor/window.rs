//! The last stretch of a run, held in memory in place of the file.
//!
//! Each image's frames are kept in *segments*, which begin at its whole states. A segment goes once the
//! next is older than the window is long, so between one and two windows' worth is held.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::{Duration, Instant};

use ttd_trace_format::{
    EncodedFrame, Ending, ImageEnd, ImageId, ImageStart, Origin, StateHead, ThreadId, Tick,
};

use super::image_output::{late_image_start, late_start};

struct Segment {
    began: Instant,
    /// `None` at the image's own start.
    state: Option<(StateHead, Vec<EncodedFrame>)>,
    chunks: Vec<EncodedFrame>,
}

struct HeldImage {
    start: ImageStart,
    segments: VecDeque<Segment>,
    /// Those of the state that is coming.
    pages: Vec<EncodedFrame>,
    ending: Option<Ending>,
}

pub struct Window {
    length: Duration,
    images: BTreeMap<ImageId, HeldImage>,
    /// In order of time.
    ended: VecDeque<(Instant, ImageId)>,
    /// How it ends is how the run ends, so its last image stays however long others outlive it.
    root_process: Option<ThreadId>,
    /// While this is set, nothing goes.
    pub is_frozen: bool,
}

impl Window {
    pub fn new(length: Duration) -> Self {
        let (images, ended) = Default::default();
        Self { length, images, ended, root_process: None, is_frozen: false }
    }

    pub fn begin_image(&mut self, start: ImageStart, starts_late: bool) {
        if start.origin == Origin::Root {
            self.root_process = Some(start.process);
        }
        let first = Segment { began: Instant::now(), state: None, chunks: Vec::new() };
        let segments = (!starts_late).then_some(first).into_iter().collect();
        self.images.insert(
            start.key.image,
            HeldImage { start, segments, pages: Vec::new(), ending: None },
        );
    }

    pub fn add_chunk(&mut self, image: ImageId, frame: EncodedFrame) {
        if let Some(last) = self.images.get_mut(&image).and_then(|it| it.segments.back_mut()) {
            last.chunks.push(frame);
        }
        while !self.is_frozen && self.is_first_segment_spent(image) {
            self.images.entry(image).and_modify(|held| _ = held.segments.pop_front());
        }
    }

    fn is_first_segment_spent(&self, image: ImageId) -> bool {
        let next = self.images.get(&image).and_then(|held| held.segments.get(1));
        let Some(Segment { began, state: Some((head, _)), .. }) = next else { return false };
        // A copy is replayed from its fork until it has a state, which takes it about half a window.
        let needs_it = |copy: &HeldImage| {
            let is_recent =
                |it: &Segment| it.state.is_none() && it.began.elapsed() < 2 * self.length;
            matches!(copy.start.origin, Origin::Fork(at) if at.image == image && at.tick < head.position.tick)
                && copy.ending != Some(Ending::Executed)
                && copy.segments.front().is_some_and(is_recent)
        };
        began.elapsed() > self.length && !self.images.values().any(needs_it)
    }

    pub fn add_pages(&mut self, image: ImageId, frame: EncodedFrame) {
        self.images.entry(image).and_modify(|held| held.pages.push(frame));
    }

    pub fn add_state(&mut self, image: ImageId, head: StateHead) {
        self.images.entry(image).and_modify(|held| {
            let state = Some((head, std::mem::take(&mut held.pages)));
            held.segments.push_back(Segment { began: Instant::now(), state, chunks: Vec::new() });
        });
    }

    pub fn end_image(&mut self, image: ImageId, ending: Ending) {
        let Some(held) = self.images.get_mut(&image) else { return };
        held.ending = Some(ending);
        if Some(held.start.process) != self.root_process || ending == Ending::Executed {
            self.ended.push_back((Instant::now(), image));
        }
        let is_spent =
            |(when, _): &mut (Instant, _)| !self.is_frozen && when.elapsed() > self.length;
        while let Some((_, old)) = self.ended.pop_front_if(is_spent) {
            self.images.remove(&old);
        }
    }

    /// Gives `append` every image that can be replayed from what is held. One that is still running is
    /// `Stopped`.
    pub fn write(&self, mut append: impl FnMut(io::Result<EncodedFrame>)) {
        let mut first_ticks = BTreeMap::<ImageId, Tick>::new();
        for (&id, HeldImage { start, segments, ending, .. }) in &self.images {
            let has_origin = match start.origin {
                Origin::Fork(at) => first_ticks.get(&at.image).is_some_and(|it| *it <= at.tick),
                Origin::Root | Origin::Exec(_) => true,
            };
            let usable = segments.iter().skip_while(|it| it.state.is_none() && !has_origin);
            let usable = Vec::from_iter(usable.filter(|it| !it.chunks.is_empty()));
            let Some(first) = usable.first() else { continue };
            let late = first.state.as_ref().map(|(head, _)| head);
            first_ticks
                .insert(id, late.map_or(start.origin.first_tick(), |head| head.position.tick));
            append(if late.is_some() {
                late_image_start(start)
            } else {
                EncodedFrame::image_start(start)
            });
            late.into_iter().flat_map(|head| late_start(start, head)).for_each(&mut append);
            for Segment { state, chunks, .. } in usable {
                if let Some((head, pages)) = state {
                    pages.iter().cloned().map(Ok).for_each(&mut append);
                    append(EncodedFrame::state(start.key, head));
                }
                chunks.iter().cloned().map(Ok).for_each(&mut append);
            }
            let ending = ending.unwrap_or(Ending::Stopped);
            append(EncodedFrame::image_end(&ImageEnd { key: start.key, ending }));
        }
    }
}
