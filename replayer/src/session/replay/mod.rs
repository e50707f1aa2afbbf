//! The replay of one image, with no cursor: the back end of sessions and analyses.
//!
//! It owns the `timeline` of checkpoints. Each question is a pass by a worker forked from one: a
//! `search` for probes, a list of `hits`, or `readings` of values.

mod checkpoint_interval;
mod hits;
mod monitors;
mod output;
mod polls;
mod readings;
pub(super) mod replica;
pub(super) mod search;
pub(super) mod timeline;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use ttd_trace_format::{ImageId, Position, ThreadId};

pub use self::hits::{HitQuery, LoggedHit};
pub use self::output::{OutputLine, OutputLines};
pub use self::polls::Polls;
pub use self::readings::{Number, NumberProbe, Reading, ValueProbe};
use self::timeline::Timeline;
use super::error::{Result, SessionError};
use super::image_index::ImageIndex;
use crate::ReplayError;
use crate::recording::{LoadedBinary, Recording};
use crate::worker::search::Undecided;
use crate::worker::{Worker, WorkerPool};

/// Each try finds a worker's own memory in the program's way with a small chance.
pub(super) const TRIES: usize = 8;

#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// The bytes that all workers may hold. By default three times the program's memory, or 1 GiB if
    /// that is more. It is exceeded only if a few copies of the program's memory are more.
    pub memory: Option<u64>,
    /// The `ttd` that workers run, for a client that is not itself one.
    pub executable: Option<PathBuf>,
}

/// How far into the image the replay has got, in ticks. A search backward counts down.
#[derive(Clone, Copy, Debug)]
pub struct ReplayProgress {
    pub done: u64,
    pub total: u64,
    /// `done` and `total` count back from where the work began, and `done` only rises.
    pub counts_back: bool,
    /// In a search forward: there is no hit before this. `done` can be well ahead of it.
    pub searched_to: Option<Position>,
    /// The conditions that have had no value so far.
    pub undecided: Option<Undecided>,
}

impl ReplayProgress {
    pub fn new(done: u64, total: u64) -> Self {
        Self { done, total, counts_back: false, searched_to: None, undecided: None }
    }
}

/// Called many times a second during long work, which it can cancel.
pub type ProgressCallback = Box<dyn FnMut(ReplayProgress) -> ControlFlow<()> + Send>;

/// Dropping it ends its workers.
pub struct ImageReplay {
    pub(super) recording: Recording,
    pub(super) image_index: Arc<ImageIndex>,
    pub(super) timeline: Timeline,
}

pub(super) fn is_collision<T>(result: &Result<T>) -> bool {
    matches!(result, Err(SessionError::Replay(ReplayError::Collision(_))))
}

impl ImageReplay {
    pub fn open(recording: &Recording, image: ImageId, options: &SessionOptions) -> Result<Self> {
        let image_index = Arc::new(ImageIndex::read(recording, image)?);
        let worker_pool =
            WorkerPool::with_executable(recording.clone(), options.executable.clone());
        let begin = || {
            Timeline::new(worker_pool.clone(), image_index.start, image_index.end, options.memory)
        };
        let begun = (1..TRIES).map(|_| begin()).find(|result| !is_collision(result));
        let timeline = begun.unwrap_or_else(begin)?;
        Ok(Self { recording: recording.clone(), image_index, timeline })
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

    /// Every thread that the image ever had, in order of creation.
    pub fn all_threads(&self) -> &[ThreadId] {
        &self.image_index.threads
    }

    pub fn binaries_ever_loaded(&self) -> impl Iterator<Item = &LoadedBinary> {
        self.image_index.ever_loaded()
    }

    pub fn on_progress(&mut self, callback: Option<ProgressCallback>) {
        self.timeline.on_progress(callback);
    }

    /// Makes the pass over the whole image that the first long move would otherwise make.
    pub fn explore(&mut self) -> Result<()> {
        self.attempt(|replay| replay.timeline.explore_all())
    }

    /// Up to here, moves are quick.
    pub fn explored(&self) -> Position {
        self.timeline.frontier()
    }

    /// For a caller that needs the memory for other work. Later moves are slower.
    pub fn release_checkpoints(&mut self) {
        self.timeline.release_checkpoints();
    }

    pub fn checkpoint_count(&self) -> usize {
        self.timeline.checkpoint_count()
    }

    /// The bytes that the workers hold.
    pub fn measure_memory(&self) -> u64 {
        self.timeline.measure_memory()
    }

    /// Gives `pass` a worker of its own at the start, and a way to report how far it has got. If
    /// the worker's memory turns out to be in the program's way, `pass` is called again.
    fn with_own_worker<T>(
        &mut self,
        mut pass: impl FnMut(&mut Worker, &mut dyn FnMut(Position) -> Result<()>) -> Result<T>,
    ) -> Result<T> {
        self.attempt(|replay| {
            let mut replica = replay.timeline.plain_replica_at(replay.start())?;
            pass(&mut replica.worker, &mut |position| replay.timeline.report(position))
        })
    }

    /// Does `work`, and again with new workers after a collision.
    fn attempt<T>(&mut self, mut work: impl FnMut(&mut Self) -> Result<T>) -> Result<T> {
        let mut tries = 0;
        loop {
            let result = work(self);
            tries += 1;
            // The worker that was killed may have been the leader, or a checkpoint.
            let was_killed = matches!(result, Err(SessionError::Replay(ReplayError::Abandoned)));
            if !was_killed && !is_collision(&result) {
                return result;
            }
            let callback = self.timeline.on_progress(None);
            let restarted = self.timeline.restart();
            self.timeline.on_progress(callback);
            if !is_collision(&restarted) {
                restarted?;
            }
            if was_killed {
                return Err(SessionError::Cancelled);
            }
            if tries == TRIES {
                return result;
            }
        }
    }
}
