//! Whether a stretch of the run can be passed over, going by its footprint alone.
//!
//! It can if it writes no wanted memory, runs no awaited branch, and runs nothing that could change
//! a wanted register. For registers this trusts that calls keep to the calling convention.

use ttd_replayer::session::{Need, Snapshot, UnreadStretch};
use ttd_trace_format::{Address, Span};

use super::code::SlicedCode;
use super::thread::SlicedThread;
use super::walk::BackwardWalk;
use crate::dataflow::instructions::RegisterSlot;

/// With more wanted spans than this in doubt, some write is all but certain.
const MOST_WATCHED: usize = 512;

impl SlicedThread {
    fn wants_anything(&self) -> bool {
        self.registers.slots != 0
            || !self.interruptions.is_empty()
            || self.frames().any(|frame| !frame.pending.is_empty() || !frame.held.is_empty())
    }

    fn needs(
        &self,
        stretch: &UnreadStretch<'_>,
        code: &mut SlicedCode,
        process: &Snapshot,
    ) -> bool {
        let may_run = |address: Address| stretch.may_run(Span::new(address, 1));
        let mut awaited = self.frames().flat_map(|frame| &frame.pending);
        if !self.interruptions.is_empty()
            || awaited.any(|pending| {
                let entry = pending.function.code;
                pending.function.is_entered_anywhere()
                    && (entry.is_empty() || stretch.may_run(entry))
                    || may_run(entry.start)
                    || pending.branches.iter().copied().any(may_run)
            })
        {
            return true;
        }
        let mut slots = self.registers.slots;
        if slots & !RegisterSlot::CALLEE_SAVED != 0 {
            let inside = code.function_at(self.next_pc, process).code;
            let outside = [(Address(0), inside.start), (inside.end(), Address(u64::MAX))];
            if outside.into_iter().any(|(start, end)| stretch.may_run(Span::between(start, end))) {
                return true;
            }
        }
        // A register that a function leaves alone is still its caller's.
        let mut pc = self.next_pc;
        self.frames().rev().any(|frame| {
            slots = frame.held.iter().fold(slots, |all, (slot, ..)| all | slot.bit());
            let here = std::mem::replace(&mut pc, frame.return_address - 1);
            slots != 0 && {
                let function = code.function_at(here, process);
                function.code.is_empty()
                    || stretch.may_run(function.code) && function.writers(slots).any(may_run)
            }
        })
    }
}

impl BackwardWalk {
    pub(super) fn wants_anything(&self) -> bool {
        !self.memory.is_empty()
            || !self.outputs.is_empty()
            || self.last_branch.is_some()
            || self.others.values().chain([&self.thread]).any(SlicedThread::wants_anything)
    }

    pub(super) fn needs(&mut self, stretch: &UnreadStretch<'_>, process: &Snapshot) -> Need {
        let mut threads = self.others.iter().chain([(&self.running, &self.thread)]);
        let in_doubt = self.memory.spans().filter(|&span| stretch.may_write(span));
        let in_doubt: Vec<Span> = in_doubt.take(MOST_WATCHED + 1).collect();
        let is_needed = self.last_branch.is_some()
            || self.outputs.last().is_some_and(|(position, _)| *position >= stretch.start)
            || in_doubt.len() > if self.is_idle { MOST_WATCHED } else { 0 }
            || threads.any(|(&id, thread)| {
                thread.wants_anything()
                    && (stretch.has_creation_of(id)
                        || stretch.has_turn_of(id)
                            && thread.needs(stretch, &mut self.code, process))
            });
        match (is_needed, in_doubt.is_empty()) {
            (true, _) => Need::Yes,
            (false, false) => Need::IfWritten(in_doubt),
            (false, true) => Need::No,
        }
    }
}
