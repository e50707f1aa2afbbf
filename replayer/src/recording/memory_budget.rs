//! How much memory the replays of a run should take, which follows from the program's own.

use std::sync::atomic::Ordering::Relaxed;

use super::Recording;

/// By default they may hold this many times the program's memory, or this much if that is more.
const COPIES: u64 = 3;
const LEAST_BUDGET: u64 = 1 << 30;

impl Recording {
    /// The most that a worker of this library has held, or that a stored state of this run holds.
    pub(crate) fn program_memory(&self) -> u64 {
        let states =
            self.run().images.values().filter_map(|it| it.states().iter().rfind(|it| it.is_whole));
        let sizes = states
            .map(|state| state.pages.iter().flat_map(|it| &it.spans).map(|it| it.length).sum());
        sizes.fold(self.library.largest_worker().load(Relaxed), u64::max)
    }

    /// In bytes, for a program that holds so many.
    pub(crate) fn memory_budget(&self, program_memory: u64) -> u64 {
        let limit = self.options().sandbox.memory_limit();
        (COPIES * program_memory).max(LEAST_BUDGET.min(limit / 3)).min(limit)
    }

    /// How many copies of the program's memory there is room for. Work that would need more at once should
    /// be done in turn.
    pub fn room_for_copies(&self) -> usize {
        let program_memory = self.program_memory().max(1);
        (self.memory_budget(program_memory) / program_memory) as usize
    }
}
