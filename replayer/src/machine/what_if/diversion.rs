//! A what-if run that a debugger steers, to call a function: it sets one thread's registers, and lets
//! that thread run until it comes to an address.

use serde::{Deserialize, Serialize};
use ttd_engine::Stop;
use ttd_trace_format::{Address, Effect, EventKind, Register, Span, ThreadId, Tick};

use super::printed::Printed;
use super::record::Record;
use super::{Next, RunState, WhatIf, WhatIfEnding, inconclusive};
use crate::machine::{Machine, Outside};
use crate::worker::{ThreadRegisters, byte_vector};

/// For threads that the call itself starts.
const TURN_TICKS: u64 = 100_000;
/// What an event counts for, in ticks.
const EVENT_TICKS: u64 = 100;

#[derive(Debug, Serialize, Deserialize)]
pub enum DiversionRequest {
    Write {
        address: Address,
        #[serde(with = "byte_vector")]
        bytes: Vec<u8>,
    },
    /// The first one ends all other threads.
    SetRegisters(ThreadId, Box<ThreadRegisters>),
    Run {
        until: Address,
        ticks: u64,
    },
}

pub struct DivertedRun {
    thread: Option<ThreadId>,
    /// It is empty until it is needed. Most calls ask the kernel nothing, and a record is slow to read.
    record: Record,
    has_record: bool,
    state: RunState,
}

impl DivertedRun {
    /// The machine is of no further use for replay.
    pub fn begin(machine: &mut Machine) -> Self {
        machine.engine.summarise(false);
        machine.set_watched(Vec::new(), false);
        let mut record = Record::default();
        let state = RunState::new(machine, &mut record, Printed::default(), TURN_TICKS);
        Self { thread: None, record, has_record: false, state }
    }

    /// Why the request could not be finished, if so.
    pub fn obey(
        &mut self,
        request: DiversionRequest,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Option<WhatIfEnding> {
        let mut what_if = WhatIf { machine, outside, record: &self.record, state: &mut self.state };
        let done = match request {
            DiversionRequest::Write { address, bytes } => {
                match what_if.can_write(Span::new(address, bytes.len() as u64)) {
                    true => what_if.happen(
                        EventKind::MemoryChanged,
                        &[Effect::Write { address, bytes: &bytes }],
                    ),
                    false => Err(inconclusive("more room on the stack")),
                }
            }
            DiversionRequest::SetRegisters(thread, registers) => {
                let is_first = self.thread.replace(thread).is_none();
                what_if.set_registers(thread, &registers, is_first)
            }
            DiversionRequest::Run { until, ticks } => self.run(machine, outside, until, ticks),
        };
        done.err()
    }

    fn run(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
        until: Address,
        ticks: u64,
    ) -> Next {
        machine.engine.set_probes([until]);
        let mut limit = Tick(machine.engine.tick().0.saturating_add(ticks));
        loop {
            let (record, state) = (&self.record, &mut self.state);
            let stop = WhatIf { machine, outside, record, state }.run_to_stop(limit)?;
            // The address may be on the stack, so that coming to it is a fault.
            if machine.cpu.pc == until && Some(machine.thread) == self.thread {
                return Ok(());
            }
            if !matches!(stop, Stop::Tick | Stop::Probe) {
                limit = Tick(limit.0.saturating_sub(EVENT_TICKS));
                if !self.has_record {
                    (self.record, self.has_record) = (Record::read(machine)?, true);
                    self.state = RunState::since(
                        self.state.began,
                        &mut self.record,
                        Printed::default(),
                        TURN_TICKS,
                    );
                }
            }
            WhatIf { machine, outside, record: &self.record, state: &mut self.state }
                .deal_with(stop)?;
        }
    }
}

impl WhatIf<'_> {
    fn set_registers(
        &mut self,
        thread: ThreadId,
        registers: &ThreadRegisters,
        is_first: bool,
    ) -> Next {
        if self.machine.thread != thread {
            self.happen(EventKind::Switch { to: thread, waiting_in: None }, &[])?;
        }
        if is_first {
            self.machine.threads.retain(|id, _| *id == thread);
        }
        let cpu = &mut self.machine.cpu;
        (cpu.general, cpu.pc) = (registers.general, registers.pc);
        cpu.set(Register::FLAGS, registers.flags & !ttd_engine::flag::DIRECTION);
        // A function expects the x87 stack to be empty.
        (cpu.legacy.xmm, cpu.legacy.tags) = (registers.xmm.map(u128::to_le_bytes), 0);
        self.state.turns.note_progress();
        Ok(())
    }
}
