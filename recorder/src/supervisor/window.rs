//! The last stretch of a run, held in memory in place of the file.
//!
//! Each image's frames are kept in *segments*, which begin at its whole states. A segment goes once the
//! next is older than the window is long, so between one and two windows' worth is held.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::time::{Duration, Instant};

use ttd_trace_format::{
    EncodedFrame, Ending, ImageEnd, ImageId, ImageStart, Origin, StateHead, Tick,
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
}

impl Window {
    pub fn new(length: Duration) -> Self {
        Self { length, images: BTreeMap::new(), ended: VecDeque::new() }
    }

    pub fn begin_image(&mut self, start: ImageStart, starts_late: bool) {
        let first = Segment { began: Instant::now(), state: None, chunks: Vec::new() };
        let segments = (!starts_late).then_some(first).into_iter().collect();
        self.images.insert(
            start.key.image,
            HeldImage { start, segments, pages: Vec::new(), ending: None },
        );
    }

    pub fn add_chunk(&mut self, image: ImageId, frame: EncodedFrame) {
        let Some(HeldImage { segments, .. }) = self.images.get_mut(&image) else { return };
        segments
            .back_mut()
            .into_iter()
            .zip([frame])
            .for_each(|(last, frame)| last.chunks.push(frame));
        while segments.get(1).is_some_and(|next| next.began.elapsed() > self.length) {
            segments.pop_front();
        }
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
        self.images.entry(image).and_modify(|held| held.ending = Some(ending));
        while let Some((_, old)) = self.ended.pop_front_if(|(when, _)| when.elapsed() > self.length)
        {
            self.images.remove(&old);
        }
        self.ended.push_back((Instant::now(), image));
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
