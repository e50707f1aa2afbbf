//! The checkpoints of one image, from which a worker at any position is made.
//!
//! One worker leads. It runs no further than has been asked about, and leaves behind it idle forks,
//! each with the footprint of the stretch up to the next. Those stretches cover everything from the
//! start to the leader, without a gap. All other work is done in forks of these.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::resource::{Resource, getrlimit};
use ttd_trace_format::{Address, Position, Tick};

use super::checkpoint_interval::{CheckpointInterval, INTERVAL};
use super::replica::{Replica, TIME_SLICE};
use crate::session::error::{Result, SessionError};
use crate::session::{ProgressCallback, ReplayProgress};
use crate::worker::search::{SearchTarget, Undecided};
use crate::worker::{Footprint, Reply, Request, Worker, WorkerPool, out_of_turn};

const MOST_CHECKPOINTS: u64 = 512;
/// How far before a position the near checkpoint is put: a fraction of a millisecond.
const NEAR_TICKS: u64 = 40_000;

struct Checkpoint {
    replica: Replica,
    footprint: Arc<Footprint>,
    /// How long the stretch took to run.
    cost: Duration,
}

pub struct Timeline {
    worker_pool: Arc<WorkerPool>,
    start: Position,
    end: Position,
    checkpoints: Vec<Checkpoint>,
    leader: Replica,
    /// Shortly before the last position that was approached from its future.
    near: Option<Replica>,
    checkpoint_interval: CheckpointInterval,
    budget: u64,
    most_checkpoints: usize,
    /// The most memory that the leader has had, which any running worker may come to copy.
    largest: u64,
    /// Checkpoints are kept densest around this.
    focus: Tick,
    /// These two are of the present search, and go into each [`ReplayProgress`].
    pub searched_to: Option<Position>,
    pub undecided: Option<Undecided>,
    /// While progress counts back: from the earliest tick reported to the one that it began at.
    pub gone_back: Option<std::ops::Range<Tick>>,
}

/// The first position of a tick comes at or after this.
pub fn opening(tick: Tick, of: Position) -> Position {
    Position { tick, pc: Address(0), ..of }
}

/// A bound that includes `position`, and nothing later.
pub fn just_after(position: Position) -> Position {
    Position { pc: position.pc + 1, ..position }
}

fn just_before(bound: Position) -> Position {
    match bound.pc {
        Address(0) => {
            Position { tick: Tick(bound.tick.0.saturating_sub(1)), pc: Address(u64::MAX), ..bound }
        }
        pc => Position { pc: pc - 1, ..bound },
    }
}

fn lead_from(worker_pool: &Arc<WorkerPool>, start: Position) -> Result<Replica> {
    let mut leader = Replica::new(Worker::start(worker_pool)?.fork_into(start.image)?, start)?;
    leader.worker.ask(&Request::Summarise(true))?;
    Ok(leader)
}

impl Timeline {
    pub fn new(
        worker_pool: Arc<WorkerPool>,
        start: Position,
        end: Position,
        budget: u64,
    ) -> Result<Self> {
        // Each checkpoint holds a descriptor, and a client may have several sessions.
        let descriptors = getrlimit(Resource::RLIMIT_NOFILE).map_or(1024, |(soft, _)| soft);
        Ok(Self {
            leader: lead_from(&worker_pool, start)?,
            worker_pool,
            start,
            end,
            checkpoints: Vec::new(),
            near: None,
            checkpoint_interval: CheckpointInterval::default(),
            budget,
            most_checkpoints: (descriptors / 3).clamp(2, MOST_CHECKPOINTS) as usize,
            largest: 0,
            focus: start.tick,
            searched_to: None,
            undecided: None,
            gone_back: None,
        })
    }

    /// Begins again with a new process, whose own memory is somewhere else.
    pub fn restart(&mut self) -> Result<()> {
        log::info!("restarting, with the loss of {} checkpoints", self.checkpoints.len());
        self.leader = lead_from(&self.worker_pool, self.start)?;
        (self.checkpoints, self.near, self.checkpoint_interval) = Default::default();
        Ok(())
    }

    pub fn frontier(&self) -> Position {
        self.leader.position
    }

    pub fn checkpoint_count(&self) -> usize {
        self.checkpoints.len()
    }

    pub fn measure_memory(&self) -> u64 {
        self.worker_pool.worker_usage.measure()
    }

    pub fn report(&mut self, at: Position) -> Result<()> {
        let (done, total) = match &mut self.gone_back {
            None => (at.tick - self.start.tick, self.end.tick - self.start.tick),
            Some(ticks) => {
                ticks.start = ticks.start.min(at.tick);
                (ticks.end - ticks.start, ticks.end - self.start.tick)
            }
        };
        match self.tell(ReplayProgress {
            done,
            total,
            counts_back: self.gone_back.is_some(),
            searched_to: self.searched_to,
            undecided: self.undecided,
        }) {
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

    /// Sends the leader past `position`, or to the end.
    pub fn explore(&mut self, position: Position) -> Result<()> {
        while !self.leader.has_reached(just_after(position).min(self.end)) {
            self.focus = self.leader.position.tick;
            self.lead()?;
        }
        Ok(())
    }

    fn lead(&mut self) -> Result<()> {
        self.make_room();
        let replica = self.leader.fork()?;
        // Should the leader fail, the stretch is still covered.
        let (footprint, cost) = (Arc::new(Footprint::unknown()), INTERVAL);
        self.checkpoints.push(Checkpoint { replica, footprint, cost });
        let started = Instant::now();
        let reported = loop {
            self.leader.advance(self.end, INTERVAL)?;
            let usage = self.leader.worker.usage();
            self.largest = self.largest.max(usage.resident);
            let is_due = self.checkpoint_interval.is_due(usage, started.elapsed());
            let reported = self.report(self.leader.position);
            if is_due || reported.is_err() || self.leader.has_reached(self.end) {
                break reported;
            }
        };
        let Reply::Footprint(footprint) = self.leader.worker.ask(&Request::TakeFootprint)? else {
            return Err(out_of_turn().into());
        };
        if let Some(last) = self.checkpoints.last_mut() {
            (last.footprint, last.cost) = (footprint.into(), started.elapsed());
        }
        reported
    }

    fn index_at(&self, position: Position) -> Option<usize> {
        let after = self.checkpoints.partition_point(|one| one.replica.position <= position);
        after.checked_sub(1).filter(|_| position < self.leader.position)
    }

    fn extent(&self, index: usize) -> Range<Position> {
        let next = self.checkpoints.get(index + 1).map_or(&self.leader, |next| &next.replica);
        self.checkpoints[index].replica.position..next.position
    }

    /// The stretch that holds a position, and whether it may hold the search target. Beyond the leader
    /// nothing is known.
    pub fn stretch_at(&self, position: Position, target: &SearchTarget) -> (Range<Position>, bool) {
        match self.index_at(position) {
            Some(index) => (self.extent(index), self.checkpoints[index].footprint.may_hold(target)),
            None => (self.leader.position..just_after(self.end), true),
        }
    }

    /// The stretch that holds the last position before `bound`.
    pub fn stretch_before(
        &self,
        bound: Position,
        target: &SearchTarget,
    ) -> (Range<Position>, bool) {
        self.stretch_at(just_before(bound).max(self.start), target)
    }

    /// Where the stretch that holds the last position before `bound` starts, and its footprint.
    pub fn footprint_before(&self, bound: Position) -> (Position, Arc<Footprint>) {
        match self.index_at(just_before(bound)).map(|index| &self.checkpoints[index]) {
            Some(checkpoint) => (checkpoint.replica.position, checkpoint.footprint.clone()),
            None => (self.start, Footprint::unknown().into()),
        }
    }

    /// The `ttd` that workers run, and their budget of memory.
    pub fn options(&self) -> crate::session::SessionOptions {
        let executable = Some(self.worker_pool.executable.clone());
        crate::session::SessionOptions { memory: Some(self.budget), executable }
    }

    /// A new worker at the first position that is not before `bound`. It is a fork of `cursor` if
    /// no checkpoint is nearer.
    pub fn replica_at(&mut self, bound: Position, cursor: Option<&mut Replica>) -> Result<Replica> {
        self.focus = bound.tick;
        self.make_room();
        let index = self.index_at(bound);
        let checkpoint = match index {
            Some(index) => &mut self.checkpoints[index].replica,
            None => &mut self.leader,
        };
        let others =
            self.near.as_mut().into_iter().chain(cursor).filter(|one| one.position <= bound);
        let nearest = others
            .fold(checkpoint, |best, one| if one.position > best.position { one } else { best });
        let mut replica = nearest.fork()?;
        if let Some(index) = index {
            self.cross_gap(index, &mut replica, bound)?;
        }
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
    fn cross_gap(&mut self, index: usize, replica: &mut Replica, bound: Position) -> Result<()> {
        let Range { start, end } = self.extent(index);
        let (ticks, cost) = ((end.tick - start.tick).max(1) as f64, self.checkpoints[index].cost);
        let interval = (ticks * INTERVAL.div_duration_f64(cost)) as u64;
        if bound.tick - replica.position.tick <= interval.saturating_mul(4) {
            return Ok(());
        }
        replica.worker.ask(&Request::Summarise(false))?;
        self.advance(replica, opening(Tick(bound.tick.0 - interval.max(1)), bound))?;
        if (just_after(start)..end).contains(&replica.position) {
            let before = &mut self.checkpoints[index];
            before.cost = cost.mul_f64((replica.position.tick - start.tick) as f64 / ticks);
            let (footprint, cost) = (before.footprint.clone(), cost.saturating_sub(before.cost));
            self.checkpoints
                .insert(index + 1, Checkpoint { replica: replica.fork()?, footprint, cost });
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

    /// Thins the checkpoints until one more worker can copy all of its memory within the budget.
    fn make_room(&mut self) {
        while self.checkpoints.len() >= self.most_checkpoints && self.thin() {}
        let allowed = self.budget.saturating_sub(self.largest);
        if self.worker_pool.worker_usage.estimate() <= allowed || self.checkpoints.len() <= 1 {
            return;
        }
        // Going well below the limit puts off the next measurement.
        let goal = allowed - allowed / 8;
        loop {
            let (used, count) = (self.measure_memory(), self.checkpoints.len() as u64);
            if used <= allowed && (used <= goal || count < 8) {
                return;
            }
            let surplus = (count * (used - goal) / used).max(1);
            log::info!(
                "thinning {surplus} of {count} checkpoints: {used} bytes used, {allowed} allowed"
            );
            if !(0..surplus).all(|_| self.thin()) {
                return;
            }
        }
    }

    /// Ends the checkpoint that will be missed least. The first always stays.
    fn thin(&mut self) -> bool {
        // Even far from the focus, some must stay.
        let nearness = (self.end.tick - self.start.tick) / 4 + 1;
        let loss = |&index: &usize| {
            let (before, this) = (&self.checkpoints[index - 1], &self.checkpoints[index]);
            let distance = this.replica.position.tick.0.abs_diff(self.focus.0);
            (before.cost.as_secs_f64() * this.cost.as_secs_f64()).sqrt()
                / distance.saturating_add(nearness) as f64
        };
        let Some(index) = (1..self.checkpoints.len()).min_by(|a, b| loss(a).total_cmp(&loss(b)))
        else {
            return false;
        };
        let gone = self.checkpoints.remove(index);
        log::debug!(
            "dropped the checkpoint at {}; {} remain",
            gone.replica.position,
            self.checkpoints.len()
        );
        let before = &mut self.checkpoints[index - 1];
        before.cost += gone.cost;
        if !Arc::ptr_eq(&before.footprint, &gone.footprint) {
            before.footprint = before.footprint.union(&gone.footprint).into();
        }
        true
    }
}
