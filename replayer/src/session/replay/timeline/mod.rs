//! The places of one image from which a worker at any position is made.
//!
//! The image is cut into *stretches*. A stretch may begin at a checkpoint, which is an idle worker, or at
//! a stored state. At first there is one for each stored state, and those are the *intervals*. `exploring`
//! one cuts it into short stretches, each with a checkpoint and a footprint. `surveying` learns only the
//! footprints of whole intervals, several at a time, as `searching` lists their hits. `thinning` keeps the checkpoints within the budget.

mod exploring;
pub mod searching;
mod surveying;
mod thinning;

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit};
use ttd_trace_format::{Address, Position, Tick};

use self::exploring::CacheSpacing;
use super::checkpoint_interval::{CheckpointInterval, INTERVAL};
use super::replica::{Replica, TIME_SLICE};
use crate::ReplayError;
use crate::cache::ImageCache;
use crate::session::error::{Result, SessionError};
use crate::session::{Direction, ProgressCallback, ReplayProgress, SessionOptions};
use crate::worker::search::{SearchTarget, Undecided};
use crate::worker::{Footprint, Request, Worker, WorkerPool};

const MOST_CHECKPOINTS: u64 = 512;
/// How far before a position the near checkpoint is put: a fraction of a millisecond.
const NEAR_TICKS: u64 = 40_000;

/// Where the state at the start of an interval comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    /// The image's own start, or one of the trace's states.
    Trace,
    Cache,
}

struct Stretch {
    start: Position,
    checkpoint: Option<Replica>,
    /// Set if it begins an interval.
    source: Option<Source>,
    /// It may be that of a longer stretch which holds this one.
    footprint: Option<Arc<Footprint>>,
    /// How long it took to explore, once it has been.
    cost: Option<Duration>,
}

/// Makes workers at the starts of intervals, on any thread.
struct Starter {
    /// It begins no image, and the others are its forks.
    blank: Mutex<Worker>,
    cache: Option<ImageCache>,
}

pub struct Timeline {
    worker_pool: Arc<WorkerPool>,
    starter: Starter,
    start: Position,
    end: Position,
    stretches: Vec<Stretch>,
    /// Shortly before the last position that was approached from its future.
    near: Option<Replica>,
    checkpoint_interval: CheckpointInterval,
    cache_spacing: CacheSpacing,
    budget: Option<u64>,
    most_checkpoints: usize,
    /// The most memory that a worker has had, which any that runs may come to copy.
    largest: u64,
    /// Checkpoints are kept densest around this.
    focus: Tick,
    /// How many stretches in a row a search has had no use for.
    skipped: usize,
    /// These two are of the present search, and go into each [`ReplayProgress`].
    pub searched_to: Option<Position>,
    pub undecided: Option<Undecided>,
    /// While progress counts back: from the earliest tick reported to the one that it began at.
    pub gone_back: Option<Range<Tick>>,
}

/// The first position of a tick comes at or after this.
pub fn opening(tick: Tick, of: Position) -> Position {
    Position { tick, pc: Address(0), ..of }
}

/// A bound that includes `position`, and nothing later.
pub fn just_after(position: Position) -> Position {
    Position { pc: position.pc + 1, ..position }
}

pub fn just_before(bound: Position) -> Position {
    match bound.pc {
        Address(0) => {
            Position { tick: Tick(bound.tick.0.saturating_sub(1)), pc: Address(u64::MAX), ..bound }
        }
        pc => Position { pc: pc - 1, ..bound },
    }
}

impl Stretch {
    fn new(start: Position, source: Option<Source>) -> Self {
        Self { start, checkpoint: None, source, footprint: None, cost: None }
    }
}

impl Starter {
    /// The worker keeps a footprint. `None` if the cache has lost that state.
    fn start(&self, position: Position, source: Source) -> Result<Option<Replica>> {
        let mut worker = self.blank.lock().unwrap_or_else(PoisonError::into_inner).fork()?;
        let mut replica = match self.cache.as_ref().filter(|_| source == Source::Cache) {
            None => {
                worker.begin_before(position)?;
                Replica::new(worker, position)?
            }
            Some(cache) => {
                log::debug!("going on from the cached state at {position}");
                let file = cache.state_file(position).map_err(ReplayError::from);
                let entered =
                    file.and_then(|file| worker.begin_at_cached_state(position.image, &file));
                match entered.and_then(|()| Replica::new(worker, position)) {
                    Ok(replica) if replica.position == position => replica,
                    Err(error @ (ReplayError::Collision(_) | ReplayError::Abandoned)) => {
                        return Err(error.into());
                    }
                    _ => {
                        log::info!("the cached state at {position} is of no use");
                        cache.remove_state(position);
                        return Ok(None);
                    }
                }
            }
        };
        replica.worker.ask(&Request::Summarise(true))?;
        Ok(Some(replica))
    }
}

impl Timeline {
    /// With no `budget`, it follows the program's own memory.
    pub fn new(
        worker_pool: Arc<WorkerPool>,
        start: Position,
        end: Position,
        budget: Option<u64>,
    ) -> Result<Self> {
        // Each checkpoint holds a descriptor, and a client may have several sessions.
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
        let cache = ImageCache::open(&worker_pool.recording, start.image);
        let mut timeline = Self {
            starter: Starter { blank: Worker::start(&worker_pool)?.into(), cache },
            worker_pool,
            start,
            end,
            stretches: Vec::new(),
            near: None,
            checkpoint_interval: CheckpointInterval::default(),
            cache_spacing: CacheSpacing::default(),
            budget,
            most_checkpoints: (descriptors / 3).clamp(3, MOST_CHECKPOINTS) as usize,
            largest: 0,
            focus: start.tick,
            skipped: 0,
            searched_to: None,
            undecided: None,
            gone_back: None,
        };
        timeline.lay_out_intervals()?;
        Ok(timeline)
    }

    fn lay_out_intervals(&mut self) -> Result<()> {
        let stored = self.worker_pool.recording.image(self.start.image)?.states().iter();
        let cached = self.starter.cache.iter().flat_map(ImageCache::states);
        let states = stored
            .map(|it| (it.position, Source::Trace))
            .chain(cached.map(|it| (it, Source::Cache)));
        let states = states.filter(|&(position, _)| self.start < position && position <= self.end);
        let starts = [(self.start, Source::Trace)].into_iter().chain(states);
        self.stretches = starts.map(|(start, source)| Stretch::new(start, Some(source))).collect();
        self.stretches.sort_by_key(|stretch| stretch.start);
        self.stretches.dedup_by_key(|stretch| stretch.start);
        self.stretches[0].checkpoint = self.starter.start(self.start, Source::Trace)?;
        Ok(())
    }

    /// Begins again with a new process, whose own memory is somewhere else.
    pub fn restart(&mut self) -> Result<()> {
        log::info!("restarting, with the loss of {} checkpoints", self.checkpoint_count());
        self.starter.blank = Worker::start(&self.worker_pool)?.into();
        (self.near, self.checkpoint_interval) = Default::default();
        self.lay_out_intervals()
    }

    /// All before it has been explored.
    pub fn frontier(&self) -> Position {
        self.stretches.iter().find(|it| it.cost.is_none()).map_or(self.end, |it| it.start)
    }

    pub fn checkpoint_count(&self) -> usize {
        self.stretches.iter().filter(|it| it.checkpoint.is_some() && it.cost.is_some()).count()
    }

    pub fn measure_memory(&self) -> u64 {
        self.worker_pool.worker_usage.measure()
    }

    fn progress_at(&mut self, at: Position) -> ReplayProgress {
        let (done, total) = match &mut self.gone_back {
            None => (at.tick - self.start.tick, self.end.tick - self.start.tick),
            Some(ticks) => {
                ticks.start = ticks.start.min(at.tick);
                (ticks.end - ticks.start, ticks.end - self.start.tick)
            }
        };
        let (counts_back, Self { searched_to, undecided, .. }) = (self.gone_back.is_some(), self);
        ReplayProgress {
            done,
            total,
            counts_back,
            searched_to: *searched_to,
            undecided: *undecided,
        }
    }

    pub fn report(&mut self, at: Position) -> Result<()> {
        let progress = self.progress_at(at);
        match self.tell(progress) {
            ControlFlow::Break(()) => Err(SessionError::Cancelled),
            ControlFlow::Continue(()) => Ok(()),
        }
    }

    pub fn tell(&self, progress: ReplayProgress) -> ControlFlow<()> {
        self.worker_pool.listener.report(progress)
    }

    /// Returns the callback that there was.
    pub fn on_progress(&self, callback: Option<ProgressCallback>) -> Option<ProgressCallback> {
        self.worker_pool.listener.replace(callback)
    }

    fn index_at(&self, position: Position) -> usize {
        self.stretches.partition_point(|one| one.start <= position).saturating_sub(1)
    }

    fn extent(&self, index: usize) -> Range<Position> {
        let next = self.stretches.get(index + 1);
        self.stretches[index].start..next.map_or(just_after(self.end), |next| next.start)
    }

    /// The stretch that holds a position, and whether it may hold the target, as far as is known.
    pub fn stretch_at(&self, position: Position, target: &SearchTarget) -> (Range<Position>, bool) {
        let index = self.index_at(position);
        let footprint = self.stretches[index].footprint.as_ref();
        (self.extent(index), footprint.is_none_or(|it| it.may_hold(target)))
    }

    /// The stretch that holds a position, for a search that has come to it. `need` is asked of its
    /// footprint, and a stretch that is needed has been explored.
    pub fn examine<T>(
        &mut self,
        position: Position,
        direction: Direction,
        mut need: impl FnMut(Range<Position>, &Arc<Footprint>) -> Option<T>,
    ) -> Result<(Range<Position>, Option<T>)> {
        self.learn_footprint(position, direction)?;
        let unknown = Arc::new(Footprint::unknown());
        loop {
            let index = self.index_at(position);
            let (extent, stretch) = (self.extent(index), &self.stretches[index]);
            let needed = need(extent.clone(), stretch.footprint.as_ref().unwrap_or(&unknown));
            if needed.is_none() || self.is_explored(index) {
                self.skipped = if needed.is_none() { self.skipped + 1 } else { 0 };
                return Ok((extent, needed));
            }
            self.explore(position)?;
        }
    }

    /// As [`Self::examine`], with whether the stretch may hold a target.
    pub fn examine_for(
        &mut self,
        position: Position,
        direction: Direction,
        target: &SearchTarget,
    ) -> Result<(Range<Position>, bool)> {
        let examined =
            self.examine(position, direction, |_, it| it.may_hold(target).then_some(()))?;
        Ok((examined.0, examined.1.is_some()))
    }

    /// The `ttd` that workers run, and their budget of memory.
    pub fn options(&self) -> SessionOptions {
        SessionOptions {
            memory: self.budget,
            executable: Some(self.worker_pool.executable.clone()),
        }
    }

    /// The last stretch up to this one that has a checkpoint, once a stored state has been made one.
    fn nearest_checkpoint(
        &mut self,
        index: usize,
        known: Option<Position>,
    ) -> Result<Option<usize>> {
        for index in (0..=index).rev() {
            let stretch = &mut self.stretches[index];
            if known.is_some_and(|known| known >= stretch.start) {
                break;
            }
            if let (None, Some(source)) = (&stretch.checkpoint, stretch.source) {
                stretch.checkpoint = self.starter.start(stretch.start, source)?;
                stretch.source.take_if(|_| stretch.checkpoint.is_none());
                let resident = stretch.checkpoint.iter().map(|it| it.worker.usage().resident);
                self.largest = resident.fold(self.largest, u64::max);
            }
            if stretch.checkpoint.is_some() {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }

    /// A fork of the nearest worker that is not past `bound`.
    fn fork_before(&mut self, bound: Position, cursor: Option<&mut Replica>) -> Result<Replica> {
        self.focus = bound.tick;
        self.make_room();
        let bound = bound.max(self.start);
        let others = self.near.iter().chain(cursor.as_deref()).map(|one| one.position);
        let nearest = others.filter(|position| *position <= bound).max();
        let replica = match self.nearest_checkpoint(self.index_at(bound), nearest)? {
            Some(index) => self.stretches[index].checkpoint.as_mut(),
            None => self.near.iter_mut().chain(cursor).find(|one| Some(one.position) == nearest),
        };
        Ok(replica.ok_or_else(crate::worker::out_of_turn)?.fork()?)
    }

    /// A new worker at the first position that is not before `bound`. It is a fork of `cursor` if
    /// no checkpoint is nearer.
    pub fn replica_at(&mut self, bound: Position, cursor: Option<&mut Replica>) -> Result<Replica> {
        let mut replica = self.fork_before(bound, cursor)?;
        self.cross_gap(&mut replica, bound)?;
        self.advance(&mut replica, bound)?;
        Ok(replica)
    }

    /// The same, but it keeps no footprint, and so runs at full speed.
    pub fn plain_replica_at(&mut self, bound: Position) -> Result<Replica> {
        let mut replica = self.fork_before(bound, None)?;
        replica.worker.ask(&Request::Summarise(false))?;
        self.cross_gap(&mut replica, bound)?;
        self.advance(&mut replica, bound)?;
        Ok(replica)
    }

    pub fn advance(&mut self, replica: &mut Replica, bound: Position) -> Result<()> {
        while !replica.has_reached(bound) {
            replica.advance(bound, TIME_SLICE)?;
            replica.worker.usage();
            if !replica.has_reached(bound) {
                self.report(replica.position)?;
            }
        }
        Ok(())
    }

    /// On a long way through a thinned stretch, leaves a checkpoint shortly before `bound`: the
    /// next question is likely to be about somewhere near.
    fn cross_gap(&mut self, replica: &mut Replica, bound: Position) -> Result<()> {
        let index = self.index_at(bound);
        let (Range { start, end }, Some(cost)) = (self.extent(index), self.stretches[index].cost)
        else {
            return Ok(());
        };
        let ticks = (end.tick - start.tick).max(1) as f64;
        let interval = (ticks * INTERVAL.div_duration_f64(cost)) as u64;
        if bound.tick - replica.position.tick <= interval.saturating_mul(4) || !self.has_room() {
            return Ok(());
        }
        replica.worker.ask(&Request::Summarise(false))?;
        self.advance(replica, opening(Tick(bound.tick.0 - interval.max(1)), bound))?;
        if (just_after(start)..end).contains(&replica.position) {
            let before = &mut self.stretches[index];
            let share = cost.mul_f64((replica.position.tick - start.tick) as f64 / ticks);
            before.cost = Some(share);
            let after = Stretch {
                checkpoint: Some(replica.fork()?),
                footprint: before.footprint.clone(),
                cost: Some(cost.saturating_sub(share)),
                ..Stretch::new(replica.position, None)
            };
            self.stretches.insert(index + 1, after);
        }
        Ok(())
    }

    /// Makes sure of a checkpoint shortly before `position`, and says where it is.
    pub fn approach(&mut self, position: Position) -> Result<Position> {
        let is_near = |near: &Replica| {
            near.position < position && position.tick - near.position.tick <= 4 * NEAR_TICKS
        };
        if let Some(near) = self.near.as_ref().filter(|near| is_near(near)) {
            return Ok(near.position);
        }
        let wanted = opening(Tick(position.tick.0.saturating_sub(NEAR_TICKS)), position);
        let near = self.replica_at(wanted.max(self.start), None)?;
        Ok(self.near.insert(near).position)
    }
}
