//! Ends checkpoints, to keep their number and their memory within bounds.

use std::sync::Arc;
use std::time::Duration;

use super::Timeline;
use crate::worker::Footprint;

impl Timeline {
    fn budget(&self) -> u64 {
        self.budget.unwrap_or_else(|| self.worker_pool.recording.memory_budget(self.largest))
    }

    /// How many more workers there are processors for, and room for each to copy all of the program's memory.
    pub(super) fn lanes(&self) -> usize {
        let left = self.budget().saturating_sub(self.worker_pool.worker_usage.estimate());
        let processors = std::thread::available_parallelism().map_or(1, usize::from);
        processors.min((left / self.largest.max(1)) as usize).max(1)
    }

    /// Whether more than a cursor and a worker that moves fit in the budget.
    pub(super) fn has_room(&self) -> bool {
        self.budget() / self.largest.max(1) > 2
    }

    /// Ends every checkpoint but the first.
    pub fn release_checkpoints(&mut self) {
        (self.focus, self.near) = (self.start.tick, None);
        while self.thin() {}
    }

    fn live_count(&self) -> usize {
        self.stretches.iter().filter(|it| it.checkpoint.is_some()).count()
    }

    /// Thins the checkpoints until one more worker can copy all of its memory within the budget.
    pub(super) fn make_room(&mut self) {
        while self.live_count() >= self.most_checkpoints && self.thin() {}
        let allowed = self.budget().saturating_sub(self.largest);
        if self.worker_pool.worker_usage.estimate() <= allowed || self.live_count() <= 1 {
            return;
        }
        // Going well below the limit puts off the next measurement.
        let goal = allowed - allowed / 8;
        loop {
            let (used, count) = (self.measure_memory(), self.live_count() as u64);
            if used <= allowed && (used <= goal || count < 8) {
                return;
            }
            let surplus = (count * (used - goal) / used).max(1);
            log::info!(
                "thinning {surplus} of {count} checkpoints: {used} bytes used, {allowed} allowed"
            );
            if !(0..surplus).all(|_| self.thin()) {
                self.near.take_if(|near| near.position.tick > self.focus);
                return;
            }
        }
    }

    /// Ends the checkpoint that will be missed least. The first stays, and the one that is about to be used.
    fn thin(&mut self) -> bool {
        // Even far from the focus, some must stay.
        let nearness = (self.end.tick - self.start.tick) / 4 + 1;
        let is_live = |index: &usize| self.stretches[*index].checkpoint.is_some();
        let in_use = self.stretches.iter().rposition(|it| {
            it.start.tick <= self.focus && (it.checkpoint.is_some() || it.source.is_some())
        });
        let seconds = |index: usize| {
            self.stretches[index].cost.unwrap_or(Duration::from_secs(1)).as_secs_f64()
        };
        let loss = |&index: &usize| {
            let distance = self.stretches[index].start.tick.0.abs_diff(self.focus.0);
            let gap = if self.stretches[index].source.is_some() {
                seconds(index) / 4.0
            } else {
                seconds(index - 1)
            };
            (gap * seconds(index)).sqrt() / distance.saturating_add(nearness) as f64
        };
        let others =
            (1..self.stretches.len()).filter(is_live).filter(|&index| Some(index) != in_use);
        let Some(index) = others.min_by(|a, b| loss(a).total_cmp(&loss(b))) else { return false };
        log::debug!("dropped the checkpoint at {}", self.stretches[index].start);
        self.stretches[index].checkpoint = None;
        let [before, gone] = &mut self.stretches[index - 1..=index] else { return true };
        if let (None, Some((earlier, later)), Some((first, second))) = (
            gone.source,
            before.cost.zip(gone.cost),
            before.footprint.as_ref().zip(gone.footprint.as_ref()),
        ) {
            before.cost = Some(earlier + later);
            if !Arc::ptr_eq(first, second) {
                before.footprint = Some(Footprint::union(&[first, second]).into());
            }
            self.stretches.remove(index);
        }
        true
    }
}
