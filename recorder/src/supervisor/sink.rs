//! Where frames go, from any thread. After a failure it takes no more, and the program runs on.
//!
//! A chunk is no use without the files that it maps, which another thread stores. So it waits for
//! them, and a trace that is cut short at any byte still replays.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, Once};

use ttd_trace_format::{EncodedFrame, Writer};

use super::trace_file::lock;

/// Past this many bytes, frames wait no longer.
const MOST_WAITING: usize = 64 << 20;

pub struct Sink {
    state: Mutex<State>,
    pub budget: AtomicU64,
    overran: Once,
}

struct State {
    writer: io::Result<Writer>,
    files_expected: u64,
    files_stored: u64,
    /// Each with how many files were expected when it came.
    waiting: VecDeque<(u64, EncodedFrame)>,
    waiting_bytes: usize,
}

impl State {
    fn append(&mut self, frame: io::Result<EncodedFrame>) {
        if let Ok(writer) = &mut self.writer
            && let Err(error) = frame.and_then(|frame| writer.append(frame))
        {
            self.writer = Err(error);
        }
    }

    fn release(&mut self) {
        while let Some((_, frame)) = self.waiting.pop_front_if(|(expected, _)| {
            *expected <= self.files_stored || self.waiting_bytes > MOST_WAITING
        }) {
            self.waiting_bytes -= frame.size();
            self.append(Ok(frame));
        }
    }
}

impl Sink {
    pub fn new(writer: Writer) -> Self {
        let (files_expected, files_stored, waiting, waiting_bytes) = Default::default();
        let state =
            State { writer: Ok(writer), files_expected, files_stored, waiting, waiting_bytes };
        Self { state: Mutex::new(state), budget: u64::MAX.into(), overran: Once::new() }
    }

    /// Calls `tell` the first time that it is not.
    pub fn is_within_budget(&self, tell: impl FnOnce()) -> bool {
        let state = lock(&self.state);
        let size = state.writer.as_ref().map_or(0, Writer::size) + state.waiting_bytes as u64;
        drop(state);
        let is_within = size < self.budget.load(Relaxed);
        if !is_within {
            self.overran.call_once(tell);
        }
        is_within
    }

    pub fn append(&self, frame: io::Result<EncodedFrame>) {
        lock(&self.state).append(frame);
    }

    /// Appends once every file that is expected now has been stored. Such frames keep their order.
    pub fn append_after_files(&self, frame: io::Result<EncodedFrame>) {
        let state = &mut *lock(&self.state);
        let Ok(frame) = frame else { return state.append(frame) };
        state.waiting_bytes += frame.size();
        state.waiting.push_back((state.files_expected, frame));
        state.release();
    }

    pub fn expect_file(&self) {
        lock(&self.state).files_expected += 1;
    }

    /// Call once for each expected file, even if it could not be stored.
    pub fn file_done(&self) {
        let mut state = lock(&self.state);
        state.files_stored += 1;
        state.release();
    }

    pub fn take_writer(&self) -> io::Result<Writer> {
        std::mem::replace(&mut lock(&self.state).writer, Err(io::ErrorKind::Other.into()))
    }
}
