//! Travel in time: the state of one image at any moment.
//!
//! A [`Session`] is the user's cursor, with a selected thread and frame. Under it is an
//! [`ImageReplay`], which has the checkpoints and answers the questions that need no cursor. Workers
//! only run forward, so going back means forking an earlier checkpoint and running that on. A move
//! that fails or is cancelled leaves the cursor where it was.

mod assertions;
mod branches;
mod call_tree;
mod diversion;
mod error;
mod evaluation;
mod failure;
mod futures;
mod handlers;
mod image_index;
mod lines;
mod logged_calls;
mod output;
mod place;
mod replay;
mod returns;
mod rewind;
mod rust_panic;
mod samples;
mod search;
mod snapshot;
mod stepping;
mod stops;
mod when;

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_symbols::Frame;
use ttd_trace_format::{Address, BlobHash, Event, ImageId, Position, ThreadId};

pub use self::assertions::{ComparedPart, FailedAssertion, is_test_body};
pub use self::call_tree::{CallTree, TreeCall};
pub use self::diversion::{CallFailure, Diversion};
use self::error::Result;
pub use self::error::{Missing, SessionError};
pub use self::evaluation::Evaluation;
pub use self::failure::{Failure, Unwinding};
pub use self::place::Where;
use self::replay::replica::Replica;
pub use self::replay::{
    HitQuery, ImageReplay, LoggedHit, Number, NumberProbe, OutputLine, OutputLines, Polls,
    ProgressCallback, Reading, ReplayProgress, SessionOptions, ValueProbe,
};
use self::replay::{TRIES, is_collision};
pub use self::rewind::{Entries, Need, Rewind, TranscriptEntry, TranscriptExcerpt, UnreadStretch};
pub use self::samples::{Sample, SampleSeries};
pub use self::snapshot::{Snapshot, ThreadView};
pub use self::stepping::Step;
pub use self::stops::{Breakpoint, StopReason, Stopped, Stops};
pub use self::when::{Arrival, When};
use crate::ReplayError;
use crate::recording::{Recording, SourceText};
use crate::worker::Request;
use crate::worker::search::SearchTarget;
pub use crate::worker::search::{Undecided, WatchKind, Watchpoint};
pub use crate::worker::{ThreadRegisters, ThreadState};

/// For a move forward of fewer ticks, the cursor's own worker runs on, and no fork is made.
const SHORT_MOVE: u64 = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

pub struct Session {
    replay: ImageReplay,
    cursor: Snapshot,
    thread: ThreadId,
    frame: usize,
    /// An address in the function that a step out has just left.
    returned_from: Option<Address>,
    executed: stepping::ExecutedPositions,
    statements: lines::Statements,
    sources: RefCell<SourceTexts>,
}

type SourceTexts = FxHashMap<(BlobHash, String), Option<Arc<SourceText>>>;

impl Session {
    /// With the cursor at the image's start.
    pub fn open(recording: &Recording, image: ImageId, options: &SessionOptions) -> Result<Self> {
        let mut replay = ImageReplay::open(recording, image, options)?;
        let first = replay.timeline.replica_at(replay.start(), None)?;
        let cursor = Snapshot::new(first, replay.image_index.clone())?;
        Ok(Self {
            replay,
            thread: cursor.running(),
            cursor,
            frame: 0,
            returned_from: None,
            executed: stepping::ExecutedPositions::default(),
            statements: lines::Statements::default(),
            sources: RefCell::default(),
        })
    }

    /// For questions that leave the cursor where it is.
    pub fn replay(&self) -> &ImageReplay {
        &self.replay
    }

    pub fn replay_mut(&mut self) -> &mut ImageReplay {
        &mut self.replay
    }

    pub fn recording(&self) -> &Recording {
        &self.replay.recording
    }

    /// The first instruction.
    pub fn start(&self) -> Position {
        self.replay.image_index.start
    }

    /// The last instruction, such as the one that faulted or the call to `exit`.
    pub fn end(&self) -> Position {
        self.replay.image_index.end
    }

    /// What happens at [`Self::end`], unless the record was cut short.
    pub fn last_event(&self) -> Option<&Event> {
        self.replay.image_index.last_event.as_ref()
    }

    pub fn position(&self) -> Position {
        self.cursor.position()
    }

    /// The process at the cursor.
    pub fn snapshot(&self) -> &Snapshot {
        &self.cursor
    }

    /// Every thread that the image ever had, in order of creation.
    pub fn all_threads(&self) -> &[ThreadId] {
        &self.replay.image_index.threads
    }

    /// The selected thread. Each move selects the one that runs next, or that caused the stop.
    pub fn view(&self) -> Result<ThreadView<'_>> {
        self.cursor.thread(self.thread)
    }

    pub fn select_thread(&mut self, thread: ThreadId) -> Result<()> {
        self.cursor.thread(thread)?;
        if std::mem::replace(&mut self.thread, thread) != thread {
            (self.frame, self.returned_from) = (0, None);
        }
        Ok(())
    }

    /// The selected frame's place in [`ThreadView::frames`].
    pub fn frame_index(&self) -> usize {
        self.frame
    }

    /// The selected frame. Just after a step out, `$return` has a value in it.
    pub fn frame(&self) -> Result<Frame> {
        let mut frame = self.frame_at(self.frame)?;
        frame.point.returned_from = self.returned_from;
        Ok(frame)
    }

    pub fn select_frame(&mut self, index: usize) -> Result<()> {
        self.frame_at(index)?;
        (self.frame, self.returned_from) = (index, None);
        Ok(())
    }

    /// Selects the innermost frame of the program's own code. False if there is none.
    pub fn select_own_frame(&mut self) -> Result<bool> {
        let own = self.view()?.frames().position(|frame| self.is_own(&frame));
        self.frame = own.unwrap_or(0);
        Ok(own.is_some())
    }

    fn frame_at(&self, index: usize) -> Result<Frame> {
        let view = self.view()?;
        view.frames().nth(index).ok_or_else(|| {
            let last = view.frames().count().saturating_sub(1);
            self.cursor.check().err().unwrap_or(Missing::Frame { index, last }.into())
        })
    }

    /// Whether a frame is in the program's own code.
    pub fn is_own(&self, frame: &Frame) -> bool {
        let binary = self.cursor.binary_at(frame.point.address);
        binary.is_some_and(|loaded| !loaded.binary.is_systems())
            && frame
                .location
                .as_ref()
                .is_some_and(|at| self.replay.recording.options().own_code.contains(&at.file))
    }

    /// A source file of the binary at an address, if the trace or `--sources` has it.
    pub fn source_at(&self, address: Address, path: &str) -> Option<Arc<SourceText>> {
        let binary = self.cursor.binary_at(address)?.binary.hash();
        let read = || self.replay.recording.source(binary, path).ok().flatten().map(Arc::new);
        self.sources.borrow_mut().entry((binary, path.to_owned())).or_insert_with(read).clone()
    }

    pub fn on_progress(&mut self, callback: Option<ProgressCallback>) {
        self.replay.timeline.on_progress(callback);
    }

    pub fn seek(&mut self, position: Position) -> Result<()> {
        self.attempt(|session| session.go_to(position, None))
    }

    /// Puts the cursor and the selection back where they were. It cannot be cancelled.
    pub fn return_to(&mut self, position: Position, thread: ThreadId, frame: usize) -> Result<()> {
        let callback = self.replay.timeline.on_progress(None);
        let arrived = self.seek(position).and_then(|()| self.select_thread(thread));
        self.replay.timeline.on_progress(callback);
        arrived.and_then(|()| self.select_frame(frame))
    }

    /// Goes to the first position that is not before `bound`, or to the end: for scrubbing.
    pub fn seek_near(&mut self, bound: Position) -> Result<()> {
        let bound = Position { image: self.start().image, ..bound }.clamp(self.start(), self.end());
        self.attempt(|session| session.go_near(bound, None))
    }

    /// Does `work`, again after a collision, and puts the cursor back if it fails.
    fn attempt<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let before = (self.position(), self.thread, self.frame, self.returned_from);
        let mut tries = 0;
        loop {
            let result = self.cursor.check().and_then(|()| work(self));
            let result = result.and_then(|answer| self.cursor.check().map(|()| answer));
            if result.is_ok() {
                return result;
            }
            tries += 1;
            let is_lost = is_collision(&result);
            // The worker that was killed may have been the leader, or a checkpoint.
            let was_killed = matches!(result, Err(SessionError::Replay(ReplayError::Abandoned)));
            if is_lost
                || was_killed
                || self.position() != before.0
                || self.cursor.refresh().is_err()
            {
                let callback = self.replay.timeline.on_progress(None);
                let restored = self.restore(before.0, is_lost || was_killed);
                self.replay.timeline.on_progress(callback);
                if !is_collision(&restored) {
                    restored?;
                }
            }
            (_, self.thread, self.frame, self.returned_from) = before;
            if was_killed {
                return Err(SessionError::Cancelled);
            }
            if !is_lost || tries == TRIES {
                return result;
            }
        }
    }

    fn restore(&mut self, position: Position, afresh: bool) -> Result<()> {
        if afresh {
            self.replay.timeline.restart()?;
        }
        self.cursor = Snapshot::new(
            self.replay.timeline.replica_at(position, None)?,
            self.replay.image_index.clone(),
        )?;
        Ok(())
    }

    /// `finder` is a worker that may be at that position already.
    fn go_to(&mut self, position: Position, finder: Option<Replica>) -> Result<()> {
        let (name, start, end) = (self.replay.recording.name(), self.start(), self.end());
        if !(start..=end).contains(&position) {
            return Err(Missing::OutsideTheRun { name, position, start, end }.into());
        }
        self.go_near(position, finder)?;
        match self.position() {
            reached if reached == position => Ok(()),
            next => Err(Missing::Position { name, position, next }.into()),
        }
    }

    fn go_near(&mut self, bound: Position, finder: Option<Replica>) -> Result<()> {
        let here = self.position();
        if let Some(mut replica) = finder.filter(|finder| finder.position == bound) {
            replica.worker.ask(&Request::Aim(SearchTarget::default()))?;
            replica.worker.usage();
            self.cursor = Snapshot::new(replica, self.replay.image_index.clone())?;
        } else if bound > here && bound.tick - here.tick < SHORT_MOVE {
            self.replay.timeline.advance(self.cursor.replica(), bound)?;
            self.cursor.refresh()?;
        } else if bound != here {
            self.replay.timeline.explore(bound)?;
            let replica = self.replay.timeline.replica_at(bound, Some(self.cursor.replica()))?;
            self.cursor = Snapshot::new(replica, self.replay.image_index.clone())?;
        }
        (self.thread, self.frame, self.returned_from) = (self.cursor.running(), 0, None);
        Ok(())
    }
}
