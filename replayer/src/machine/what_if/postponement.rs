//! Keeps the running thread waiting until another has made an access, which puts two accesses in a chosen order.

use serde::{Deserialize, Serialize};
use ttd_engine::Stop;
use ttd_trace_format::{Address, ThreadId, Tick};

use super::{Next, WhatIf, inconclusive};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Postponement {
    /// How many instructions the running thread executes before it waits.
    pub steps: u8,
    /// The thread that has the next turn.
    pub next: ThreadId,
    /// The wait is over once another thread has executed this, and touched `address` with it.
    pub instruction: Address,
    pub address: Option<Address>,
    /// The thread then goes on at once, and not at its next turn.
    pub resumes_at_once: bool,
    /// The longest that it waits.
    pub ticks: u64,
}

impl WhatIf<'_> {
    pub(super) fn postpone(&mut self, postponement: &Postponement) -> Next {
        (0..postponement.steps).try_for_each(|_| self.step())?;
        let thread = self.machine.thread;
        self.state.turns.postponed = Some(thread);
        let waited = self.run_other_threads(postponement);
        self.state.turns.postponed = None;
        waited.map_err(|_| inconclusive("an access that no other thread came to"))?;
        if postponement.resumes_at_once { self.give_turn_to(thread) } else { Ok(()) }
    }

    fn run_other_threads(&mut self, postponement: &Postponement) -> Next {
        let limit = Tick(self.machine.engine.tick().0.saturating_add(postponement.ticks));
        self.machine.engine.add_probe(postponement.instruction);
        self.give_turn_to(postponement.next)?;
        loop {
            let machine = &*self.machine;
            let is_gone = machine.threads.get(&machine.thread).is_none_or(|it| it.gone);
            if is_gone || self.state.turns.postponed == Some(machine.thread) {
                return Err(inconclusive("another thread"));
            }
            let stop = self.run_to_stop(limit)?;
            let machine = &mut *self.machine;
            let has_come = stop == Stop::Probe
                && machine.cpu.pc == postponement.instruction
                && postponement.address.is_none_or(|address| {
                    machine.engine.accesses(&machine.cpu).iter().any(|it| it.span.contains(address))
                });
            self.deal_with(stop)?;
            if has_come {
                return Ok(());
            }
        }
    }
}
