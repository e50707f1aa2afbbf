//! How much may be spent on experiments. By default that is an amount of work, so that a ranking
//! does not depend on the machine or its load. `--time` makes it a time.

use std::num::NonZero;
use std::time::{Duration, Instant};

use crate::Error;
use crate::paths::executed_code::ExecutedCode;
use crate::runs::progress::Progress;
use crate::suspects::gatherer::Gatherer;

/// Work is counted in the time of a tick. This is about what one processor does in a second.
const WORK_A_SECOND: f64 = 150e6;
/// Two runs are a quick look, and a whole suite is worth more.
const WORK_FOR_PAIR: u64 = 100_000_000;
const WORK_A_FURTHER_RUN: u64 = 500_000_000;
const MOST_WORK: u64 = 3_000_000_000;
/// A long run gets at least a few experiments, up to this much work.
const LEAST_EXPERIMENTS: u64 = 40;
const MOST_FOR_LONG_RUN: u64 = 400_000_000;
/// A longer one gets the work of this many replays.
const LEAST_REPLAYS: u64 = 3;
/// A run of more ticks gets the work of one replay.
const VERY_LONG_RUN: u64 = 1_000_000_000;
const CHEAPEST_EXPERIMENT: u64 = 10_000;
const MOST_CANDIDATES: u64 = 1_000_000;

pub struct Budget {
    work: u64,
    spent: u64,
    time: Option<(Instant, Duration)>,
    /// How many changes may still be tried on the failing run.
    pub changes_left: usize,
    /// How much of the budget the present step may use up, from 0 to 1.
    pub limit: f64,
    reported: u64,
    /// Each experiment takes seconds, so none is made a second time to learn more of it.
    pub is_scarce: bool,
}

impl Gatherer<'_> {
    pub(in crate::suspects) fn is_budget_scarce(&self) -> bool {
        let is_given = self.options.time.is_some() || self.options.what_if_runs.is_some();
        !is_given && self.counted_runs[0].peer.scope.length() > VERY_LONG_RUN
    }
}

impl Budget {
    /// The measure of its progress.
    pub const STEPS: u64 = 1000;

    pub fn new(gatherer: &Gatherer<'_>) -> Self {
        let Gatherer { options, counted_runs, .. } = gatherer;
        let passing_runs = counted_runs.iter().filter(|it| !it.peer.has_failed).count();
        let (length, is_scarce) =
            (counted_runs[0].peer.scope.length(), gatherer.is_budget_scarce());
        let processors = std::thread::available_parallelism().map_or(1, NonZero::get) as f64;
        let usual = (WORK_FOR_PAIR + WORK_A_FURTHER_RUN * passing_runs.saturating_sub(1) as u64)
            .min(MOST_WORK);
        let work = match options.time {
            Some(time) => (time.as_secs_f64() * processors * WORK_A_SECOND) as u64,
            None if is_scarce => usual.max(length),
            None => usual
                .max((LEAST_EXPERIMENTS * length).min(MOST_FOR_LONG_RUN))
                .max(LEAST_REPLAYS * length),
        };
        let time = options.time.map(|time| (Instant::now(), time));
        let changes_left = options.what_if_runs.unwrap_or(usize::MAX);
        Self { work: work.max(1), spent: 0, time, changes_left, limit: 1.0, reported: 0, is_scarce }
    }

    /// A share of all the work, from 0 to 1.
    pub fn work_in(&self, share: f64) -> u64 {
        (self.work as f64 * share) as u64
    }

    /// A few times as many as can be tried, since the search changes its mind about which to.
    pub fn most_candidates(&self, code: &ExecutedCode) -> usize {
        let usual_cost = CHEAPEST_EXPERIMENT + (code.end - code.start.tick) / 4;
        (self.work / usual_cost).saturating_mul(12).clamp(2000, MOST_CANDIDATES) as usize
    }

    pub fn spend(&mut self, work: u64) {
        self.spent = self.spent.saturating_add(work);
    }

    pub fn share_spent(&self) -> f64 {
        match self.time {
            Some((start, time)) => start.elapsed().div_duration_f64(time),
            None => self.spent as f64 / self.work as f64,
        }
    }

    pub fn is_spent(&self) -> bool {
        self.share_spent() >= self.limit
    }

    /// Whether experiments that are under way must stop. Work is counted only between batches.
    pub fn is_late(&self) -> bool {
        self.time.is_some() && self.is_spent()
    }

    pub fn report(&mut self, progress: &Progress) -> Result<(), Error> {
        let done = ((self.share_spent() * Self::STEPS as f64) as u64).max(self.reported);
        progress.advance(done - std::mem::replace(&mut self.reported, done))
    }
}
