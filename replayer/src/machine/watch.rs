//! Says how watched memory was touched, by an instruction or by the kernel. Mapping, unmapping and
//! discarding memory count as writing it. What the kernel reads is not recorded, so is not seen.

use ttd_trace_format::{Position, Span, ThreadId};

use super::{Failure, Machine, Outside};

/// A longer write is taken to have changed something.
const LONGEST_COMPARED: u64 = 64 << 20;

/// One access to one watched span.
#[derive(Clone, Copy, Debug)]
pub struct Touch {
    /// Of the instruction or event that made it.
    pub position: Position,
    pub thread: ThreadId,
    /// Which of the watched spans.
    pub index: usize,
    /// The part of it that was touched.
    pub span: Span,
    pub reads: bool,
    pub writes: bool,
    pub changed: bool,
}

#[derive(Default)]
pub(super) struct Watch {
    spans: Vec<Span>,
    reads: bool,
    /// Those of the step under way, with the bytes that a write found.
    touches: Vec<(Touch, Option<Vec<u8>>)>,
}

impl Machine {
    /// Replaces the memory before whose writes, and perhaps `reads`, a run pauses.
    pub fn set_watched(&mut self, spans: Vec<Span>, reads: bool) {
        self.engine.set_watched(spans.clone(), reads);
        self.watch = Watch { spans, reads, touches: Vec::new() };
    }

    /// Takes a [`Self::step`] if there is an event here, or an instruction that touches watched
    /// memory, and says what was touched.
    pub fn step_if_touching(&mut self, outside: &mut dyn Outside) -> Result<Vec<Touch>, Failure> {
        let event = self.event_here().copied();
        self.watch.touches.clear();
        // An instruction at an event does not complete, but a repeated one may have run in part.
        if !self.watch.spans.is_empty() && event.is_none_or(|event| event.repeats_left.is_some()) {
            for access in self.engine.accesses(&self.cpu) {
                self.before_access(access.span, access.reads && self.watch.reads, access.writes);
            }
        }
        if event.is_none() && self.watch.touches.is_empty() {
            return Ok(Vec::new());
        }
        let (position, thread) = (self.position(), self.thread);
        self.step(outside)?;
        let touches = std::mem::take(&mut self.watch.touches).into_iter().map(|(touch, old)| {
            let changed = touch.writes && old.is_none_or(|old| old != self.read(touch.span));
            Touch { position, thread, changed, ..touch }
        });
        Ok(touches.collect())
    }

    #[inline]
    pub(super) fn before_write(&mut self, span: Span) {
        if let Some(savepoint) = self.savepoint.as_mut().filter(|_| !span.is_empty()) {
            savepoint.before_write(span);
        }
        self.before_access(span, false, true);
    }

    #[inline]
    fn before_access(&mut self, accessed: Span, reads: bool, writes: bool) {
        for (index, watched) in self.watch.spans.iter().enumerate() {
            let span = watched.intersection(accessed);
            if !span.is_empty() && (reads || writes) {
                let old = (writes && span.length <= LONGEST_COMPARED).then(|| self.read(span));
                let (position, thread) = (self.position(), self.thread);
                let touch = Touch { position, thread, index, span, reads, writes, changed: false };
                self.watch.touches.push((touch, old));
            }
        }
    }
}
