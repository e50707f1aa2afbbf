//! A what-if run: one branch goes the other way, and the program runs on with no record to follow.
//!
//! It stays in the sandbox, so the kernel is played by `calls`. Whatever that cannot answer with
//! confidence makes the run inconclusive. The machine is of no further use afterwards.

mod calls;
mod memory;
mod recorded;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_engine::{InstructionFlow, Stop};
use ttd_trace_format::{Address, ThreadId};

use self::recorded::Answers;
use super::{Failure, Machine, Outside};

/// The ticks for which one thread runs while others wait.
const SLICE: u64 = 100_000;
/// A system call counts as this many ticks, so that a loop of them runs out too.
const TICKS_PER_CALL: u64 = 1000;
/// A landmark that is met this often has its probe taken out, which is then the cheaper.
const BUSY_LANDMARK: u32 = 64;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhatIfRequest {
    /// The most that it may run for.
    pub ticks: u64,
    /// Instructions of which to say whether they ran.
    pub landmarks: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WhatIfEnding {
    Exited(u8),
    Signalled(u8),
    /// It was still running, or every thread was waiting.
    Unending,
    /// It did this, which has no answer in the record.
    Inconclusive(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WhatIfOutcome {
    pub ending: WhatIfEnding,
    /// What it wrote to descriptor 1 after the flip.
    pub output: Vec<u8>,
    /// For each landmark.
    pub reached: Vec<bool>,
    pub ticks: u64,
}

struct WhatIf<'a> {
    machine: &'a mut Machine,
    outside: &'a mut dyn Outside,
    answers: Option<Answers>,
    output: Vec<u8>,
    visits: FxHashMap<Address, u32>,
    /// Where the next mapping goes.
    free_memory: Address,
    /// How many threads in a row have found that they must wait.
    idle_turns: usize,
    ended_threads: Vec<ThreadId>,
    memory_given: u64,
    calls: u64,
}

/// What a step leads to: the end of the run, or more of it.
type Next = Result<(), WhatIfEnding>;

impl From<Failure> for WhatIfEnding {
    fn from(failure: Failure) -> Self {
        Self::Inconclusive(format!("{failure:?}"))
    }
}

impl Machine {
    /// Flips the conditional branch that is the next instruction.
    pub fn what_if(&mut self, trial: &WhatIfRequest, outside: &mut dyn Outside) -> WhatIfOutcome {
        self.engine.summarise(false);
        self.set_watched(Vec::new(), false);
        self.engine.set_probes(trial.landmarks.iter().copied());
        let start = self.engine.tick();
        let mut run = WhatIf {
            machine: self,
            outside,
            answers: None,
            output: Vec::new(),
            visits: FxHashMap::default(),
            free_memory: memory::FIRST_FREE,
            idle_turns: 0,
            ended_threads: Vec::new(),
            memory_given: 0,
            calls: 0,
        };
        let spent =
            |run: &WhatIf<'_>| run.machine.engine.tick() - start + run.calls * TICKS_PER_CALL;
        let mut next = run.flip();
        while next.is_ok() && spent(&run) < trial.ticks {
            next = run.go_on(SLICE.min(trial.ticks - spent(&run)));
        }
        WhatIfOutcome {
            ending: next.err().unwrap_or(WhatIfEnding::Unending),
            reached: trial.landmarks.iter().map(|it| run.visits.contains_key(it)).collect(),
            ticks: spent(&run),
            output: run.output,
        }
    }
}

impl WhatIf<'_> {
    fn flip(&mut self) -> Next {
        let Machine { engine, cpu, .. } = self.machine;
        let branch = engine.instruction_at(cpu.pc).ok().and_then(|instruction| {
            match ttd_engine::flow_of(&instruction) {
                InstructionFlow::Conditional(target) => {
                    Some((target, Address(instruction.next_ip())))
                }
                _ => None,
            }
        });
        let (target, onward) = branch
            .filter(|_| engine.step(cpu) == Stop::Stepped)
            .ok_or_else(|| WhatIfEnding::Inconclusive("no branch to flip".into()))?;
        cpu.pc = if cpu.pc == target { onward } else { target };
        Ok(())
    }

    fn go_on(&mut self, ticks: u64) -> Next {
        let Machine { engine, cpu, .. } = self.machine;
        let stop = engine.run(cpu, ticks);
        engine.branches().clear();
        match stop {
            Stop::Tick => {
                self.idle_turns = 0;
                self.give_way()
            }
            Stop::Probe => {
                let visits = self.visits.entry(cpu.pc).or_default();
                *visits += 1;
                if *visits == BUSY_LANDMARK {
                    engine.clear_probe(cpu.pc);
                }
                Ok(())
            }
            Stop::Syscall => self.system_call(),
            Stop::Input(kind) => self.read_input(kind),
            Stop::Fault(fault) if self.is_closed(fault.address) => self.open_page(fault.address),
            Stop::Fault(fault) | Stop::Trap { fault, .. } => {
                Err(WhatIfEnding::Signalled(fault.signal as u8))
            }
            Stop::Unsupported(what) => Err(WhatIfEnding::Inconclusive(what.into())),
            Stop::Stepped
            | Stop::Paused
            | Stop::ReadsFlags
            | Stop::SharedAccess
            | Stop::SharedCode => Err(WhatIfEnding::Inconclusive("single-stepping".into())),
        }
    }

    /// Lets the next thread run, if there is another. One that was in a call makes it again.
    fn give_way(&mut self) -> Next {
        let running = self.machine.thread;
        let others = || self.machine.threads.keys().copied().filter(|id| *id != running);
        let next: Option<ThreadId> = others().find(|id| *id > running).or_else(|| others().next());
        Ok(next.map_or(Ok(()), |next| self.machine.switch(next, None))?)
    }
}
