//! Travel in time: the one interface through which every client asks about the state of a run.
//!
//! A [`Session`] is a cursor in one image, with a selected thread and frame. Workers only run
//! forward, so going back means forking an earlier checkpoint and running that on. A move that
//! fails or is cancelled leaves the cursor where it was. Dropping the session ends its workers.

mod checkpoint_interval;
mod error;
mod experiments;
mod failure;
mod handlers;
mod hits;
mod image_index;
mod lines;
mod logged_calls;
mod monitors;
mod output;
mod place;
mod polls;
mod replica;
mod returns;
mod rewind;
mod rust_panic;
mod samples;
mod search;
mod snapshot;
mod stepping;
mod stops;
mod timeline;
mod when;

use std::cell::RefCell;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use ttd_symbols::Frame;
use ttd_trace_format::{Address, BlobHash, Event, ImageId, Position, ThreadId};

use self::error::Result;
pub use self::error::SessionError;
pub use self::experiments::{Number, NumberProbe, Reading, ValueProbe};
pub use self::failure::Failure;
pub use self::hits::{HitQuery, LoggedHit};
use self::image_index::ImageIndex;
pub use self::output::{OutputLine, OutputLines};
pub use self::place::Where;
pub use self::polls::Polls;
use self::replica::Replica;
pub use self::rewind::{Entries, Entry, Excerpt, Need, Rewind, Stretch};
pub use self::samples::{Sample, Series};
pub use self::snapshot::{Snapshot, ThreadView};
pub use self::stepping::Step;
pub use self::stops::{Breakpoint, Reason, Stops};
use self::timeline::Timeline;
pub use self::when::{Arrival, When};
use crate::ReplayError;
use crate::recording::{Recording, Source};
use crate::worker::search::SearchTarget;
pub use crate::worker::search::{Undecided, WatchKind, Watchpoint};
pub use crate::worker::{Registers, ThreadState};
use crate::worker::{Request, Worker, WorkerPool};

/// Each try finds a worker's own memory in the program's way with a small chance.
const TRIES: usize = 8;
const LARGEST_DEFAULT_BUDGET: u64 = 4 << 30;
/// For a move forward of fewer ticks, the cursor's own worker runs on, and no fork is made.
const SHORT_MOVE: u64 = 10_000;

#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// The bytes that all workers may hold. By default a third of the sandbox's limit, at most
    /// 4 GiB. It is exceeded only if a few copies of the program's memory are more.
    pub memory: Option<u64>,
    /// The `ttd` that workers run, for a client that is not itself one.
    pub executable: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Forward,
    Backward,
}

/// How far into the image the replay has got, in ticks. A search backward counts down.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

/// Called many times a second during long work, which it can cancel.
pub type ProgressCallback = Box<dyn FnMut(Progress) -> ControlFlow<()> + Send>;

pub struct Session {
    recording: Recording,
    /// Its `sites` are how a monitor finds its places, too.
    pub(crate) image_index: Arc<ImageIndex>,
    timeline: Timeline,
    cursor: Snapshot,
    thread: ThreadId,
    frame: usize,
    /// An address in the function that a step out has just left.
    returned_from: Option<Address>,
    undecided: Option<Undecided>,
    cleared: Option<Position>,
    executed: stepping::Executed,
    statements: lines::Statements,
    sources: RefCell<Sources>,
}

type Sources = FxHashMap<(BlobHash, String), Option<Arc<Source>>>;

fn default_budget(recording: &Recording) -> u64 {
    LARGEST_DEFAULT_BUDGET.min(recording.options().sandbox.memory_limit() / 3)
}

fn is_collision<T>(result: &Result<T>) -> bool {
    matches!(result, Err(SessionError::Replay(ReplayError::Collision(_))))
}

impl Session {
    /// With the cursor at the image's start.
    pub fn open(recording: &Recording, image: ImageId, options: &SessionOptions) -> Result<Self> {
        let image_index = Arc::new(ImageIndex::read(recording, image)?);
        let worker_pool =
            WorkerPool::with_executable(recording.clone(), options.executable.clone());
        let budget = options.memory.unwrap_or_else(|| default_budget(recording));
        let begin =
            || Timeline::new(worker_pool.clone(), image_index.start, image_index.end, budget);
        let begun = (1..TRIES).map(|_| begin()).find(|result| !is_collision(result));
        let mut timeline = begun.unwrap_or_else(begin)?;
        let cursor =
            Snapshot::new(timeline.replica_at(image_index.start, None)?, image_index.clone())?;
        Ok(Self {
            recording: recording.clone(),
            image_index,
            timeline,
            thread: cursor.running(),
            cursor,
            frame: 0,
            returned_from: None,
            undecided: None,
            cleared: None,
            executed: stepping::Executed::default(),
            statements: lines::Statements::default(),
            sources: RefCell::default(),
        })
    }

    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The first instruction.
    pub fn start(&self) -> Position {
        self.image_index.start
    }

    /// The last instruction, such as the one that faulted or the call to `exit`.
    pub fn end(&self) -> Position {
        self.image_index.end
    }

    /// What happens at [`Self::end`], unless the record was cut short.
    pub fn last_event(&self) -> Option<&Event> {
        self.image_index.last_event.as_ref()
    }

    pub fn position(&self) -> Position {
        self.cursor.position()
    }

    /// The process at the cursor.
    pub fn snapshot(&self) -> &Snapshot {
        &self.cursor
    }

    /// Every thread that the image ever had, in order of creation. Users number them from 1.
    pub fn all_threads(&self) -> &[ThreadId] {
        &self.image_index.threads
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
            SessionError::NotFound(format!("there is no frame {index}; the stack has 0 to {last}"))
        })
    }

    /// Whether a frame is in the program's own code.
    pub fn is_own(&self, frame: &Frame) -> bool {
        let binary = self.cursor.binary_at(frame.point.address);
        binary.is_some_and(|loaded| !loaded.binary.is_systems())
            && frame
                .location
                .as_ref()
                .is_some_and(|at| self.recording.options().own_code.contains(&at.file))
    }

    /// A source file of the binary at an address, if the trace or `--sources` has it.
    pub fn source_at(&self, address: Address, path: &str) -> Option<Arc<Source>> {
        let binary = self.cursor.binary_at(address)?.binary.hash();
        let read = || self.recording.source(binary, path).ok().flatten().map(Arc::new);
        self.sources.borrow_mut().entry((binary, path.to_owned())).or_insert_with(read).clone()
    }

    pub fn on_progress(&mut self, callback: Option<ProgressCallback>) {
        self.timeline.on_progress(callback);
    }

    /// The conditions that could not be evaluated since this was last asked.
    pub fn take_undecided(&mut self) -> Option<Undecided> {
        self.undecided.take()
    }

    /// How far the last search forward got without a hit, if there was one since this was last
    /// asked. [`Progress`] can be well ahead of that.
    pub fn take_cleared(&mut self) -> Option<Position> {
        self.cleared.take()
    }

    /// Makes the pass over the whole image that the first long move would otherwise make.
    pub fn explore(&mut self) -> Result<()> {
        self.attempt(|session| session.timeline.explore(session.end()))
    }

    /// Up to here, moves are quick.
    pub fn explored(&self) -> Position {
        self.timeline.frontier()
    }

    pub fn checkpoint_count(&self) -> usize {
        self.timeline.checkpoint_count()
    }

    /// The bytes that the workers hold.
    pub fn measure_memory(&self) -> u64 {
        self.timeline.measure_memory()
    }

    pub fn seek(&mut self, position: Position) -> Result<()> {
        self.attempt(|session| session.go_to(position, None))
    }

    /// Puts the cursor and the selection back where they were. It cannot be cancelled.
    pub fn return_to(&mut self, position: Position, thread: ThreadId, frame: usize) -> Result<()> {
        let callback = self.timeline.on_progress(None);
        let arrived = self.seek(position).and_then(|()| self.select_thread(thread));
        self.timeline.on_progress(callback);
        arrived.and_then(|()| self.select_frame(frame))
    }

    /// Goes to the first position that is not before `bound`, or to the end: for scrubbing.
    pub fn seek_near(&mut self, bound: Position) -> Result<()> {
        let bound = Position { image: self.start().image, ..bound }.clamp(self.start(), self.end());
        self.attempt(|session| session.go_near(bound, None))
    }

    /// Gives `pass` a worker of its own at the start, and a way to report how far it has got. If
    /// the worker's memory turns out to be in the program's way, `pass` is called again.
    pub(crate) fn with_scout<T>(
        &mut self,
        mut pass: impl FnMut(&mut Worker, &mut dyn FnMut(Position) -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        self.attempt(|session| {
            let mut scout = session.timeline.replica_at(session.start(), None)?;
            scout.worker.ask(&Request::Summarise(false))?;
            pass(&mut scout.worker, &mut |position| session.timeline.report(position))
        })
    }

    /// Does `work`, again after a collision, and puts the cursor back if it fails.
    fn attempt<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let before = (self.position(), self.thread, self.frame, self.returned_from);
        let mut tries = 0;
        loop {
            let result = work(self);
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
                let callback = self.timeline.on_progress(None);
                let restored = self.restore(before.0, is_lost || was_killed);
                self.timeline.on_progress(callback);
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
            self.timeline.restart()?;
        }
        self.cursor =
            Snapshot::new(self.timeline.replica_at(position, None)?, self.image_index.clone())?;
        Ok(())
    }

    /// `finder` is a worker that may be at that position already.
    fn go_to(&mut self, position: Position, finder: Option<Replica>) -> Result<()> {
        let (name, start, end) = (self.recording.name(), self.start(), self.end());
        if !(start..=end).contains(&position) {
            let message = format!("{name} never was at {position}: it runs from {start} to {end}");
            return Err(SessionError::NotFound(message));
        }
        self.go_near(position, finder)?;
        match self.position() {
            reached if reached == position => Ok(()),
            next => Err(SessionError::NotFound(format!(
                "{name} never was at {position}; the next position after it is {next}"
            ))),
        }
    }

    fn go_near(&mut self, bound: Position, finder: Option<Replica>) -> Result<()> {
        let here = self.position();
        if let Some(mut replica) = finder.filter(|finder| finder.position == bound) {
            replica.worker.ask(&Request::Aim(SearchTarget::default()))?;
            replica.worker.usage();
            self.cursor = Snapshot::new(replica, self.image_index.clone())?;
        } else if bound > here && bound.tick - here.tick < SHORT_MOVE {
            self.timeline.advance(self.cursor.replica(), bound)?;
            self.cursor.refresh()?;
        } else if bound != here {
            self.timeline.explore(bound)?;
            let replica = self.timeline.replica_at(bound, Some(self.cursor.replica()))?;
            self.cursor = Snapshot::new(replica, self.image_index.clone())?;
        }
        (self.thread, self.frame, self.returned_from) = (self.cursor.running(), 0, None);
        Ok(())
    }
}
