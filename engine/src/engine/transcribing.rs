//! Keeping a [`crate::transcript`].

use ttd_trace_format::{Address, Span};

use super::{Engine, Stop};
use crate::memory;
use crate::transcript::{CUT, Passage};

impl Engine {
    /// From now on, fills `buffer` from its end. The 64 KiB below it must be inaccessible: a full
    /// transcript faults there, and the guest cannot go on from that.
    pub fn transcribe(&mut self, buffer: Span) {
        self.transcript = Some(buffer);
        self.region.slots().transcript_cursor = buffer.end().0;
        self.instrumentation.passages = Some(Vec::new());
        self.instrumentation.summarise = false;
        self.flush();
    }

    /// The number of words written. `None` if they did not fit.
    pub fn transcript_length(&mut self) -> Option<u64> {
        let (buffer, cursor) = (self.transcript?, Address(self.region.slots().transcript_cursor));
        (cursor >= buffer.start).then(|| (buffer.end() - cursor) / 8)
    }

    /// Those that the transcript names, by number.
    pub fn passages(&self) -> &[Passage] {
        self.instrumentation.passages.as_deref().unwrap_or_default()
    }

    /// A stop may come part of the way through a passage.
    #[inline]
    pub(super) fn transcribe_stop(&mut self, stop: Stop, pc: Address) {
        if self.transcript.is_some() && matches!(stop, Stop::Tick | Stop::Fault(_)) {
            let cursor = &mut self.region.slots().transcript_cursor;
            *cursor -= 8;
            // It fails only if the transcript is full, which the cursor then shows.
            let _ = memory::write(Address(*cursor), &(CUT | pc.0).to_le_bytes());
        }
    }
}
