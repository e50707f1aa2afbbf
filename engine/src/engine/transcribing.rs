//! Keeping a [`crate::transcript`].
#![allow(unsafe_code)]

use ttd_trace_format::{Address, Span};

use super::{Engine, Stop};
use crate::host::{self, Errno};
use crate::memory;
use crate::transcript::{CUT, Passage, ReadingOrder};

const GUARD_LENGTH: u64 = 64 << 10;
/// Only as much of its end as is written takes memory.
const FORWARD_LENGTH: u64 = 256 << 20;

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

    /// Keeps a transcript for [`Self::take_transcript`], in memory of its own.
    pub fn transcribe_forward(&mut self) -> Result<(), Errno> {
        let whole = host::allocate(GUARD_LENGTH + FORWARD_LENGTH)?;
        // SAFETY: it was allocated just above.
        unsafe { host::protect(Span::new(whole.start, GUARD_LENGTH), libc::PROT_NONE)? };
        self.instrumentation.reading_order = ReadingOrder::Forward;
        self.transcribe(Span::new(whole.start + GUARD_LENGTH, FORWARD_LENGTH));
        Ok(())
    }

    /// The words that were written since the last call, the latest first, and the passages that they name.
    pub fn take_transcript(&mut self) -> Option<(&[u64], &[Passage])> {
        let is_own = self.instrumentation.reading_order == ReadingOrder::Forward;
        let (buffer, length) = self.transcript.zip(self.transcript_length()).filter(|_| is_own)?;
        let slots = self.region.slots();
        let start = std::mem::replace(&mut slots.transcript_cursor, buffer.end().0);
        let start = (start % 8 == 0 && start <= buffer.end().0).then_some(start)?;
        // SAFETY: the words are within the buffer, which is never unmapped. Only translated code writes
        // them, and it cannot run while the engine is borrowed.
        let words = unsafe { std::slice::from_raw_parts(start as *const u64, length as usize) };
        Some((words, self.passages()))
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
