//! A what-if run: an [`Intervention`] changes the program, which runs on with no record to follow.
//!
//! It stays in the sandbox, so `calls` plays the kernel, from what the `record` holds. Whatever that
//! cannot answer makes the run inconclusive. Each answer is an event like a recorded one, so a
//! `journal` of them is the rest of a trace. `experiments` makes many such runs from one state,
//! and a `diversion` is one that a debugger steers.

mod answers;
mod calls;
mod clocks;
mod diversion;
mod experiments;
mod files;
mod intervention;
mod journal;
mod memory;
mod pipes;
mod postponement;
mod printed;
mod record;
mod recorded_files;
mod threads;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_engine::{GuestFault, Stop};
use ttd_trace_format::{Address, Effect, Event, EventKind, SignalCause, Tick};

use self::answers::UsedAnswers;
use self::clocks::Clocks;
pub use self::diversion::{DiversionRequest, DivertedRun};
pub use self::experiments::{Experiment, Experiments, Landmark, WhatIfOutcome};
use self::files::Files;
pub use self::intervention::{Alteration, Computation, Intervention, Repetition};
use self::journal::Journal;
pub use self::journal::{JournalChunk, RecordedWhatIf};
use self::memory::NewMemory;
use self::pipes::Pipes;
pub use self::postponement::Postponement;
use self::printed::Printed;
pub use self::printed::{ExpectedOutput, OutputSummary};
use self::record::Record;
use self::threads::Turns;
use super::{Failure, Machine, Outside};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WhatIfEnding {
    Exited(u8),
    Signalled(u8),
    /// It was still running when its ticks ran out.
    OutOfTicks,
    /// Every thread was waiting for another.
    Deadlocked,
    /// It was stopped, since its output could no longer be the expected one.
    WrongOutput,
    /// It needed this, which the record does not hold.
    Inconclusive(String),
}

/// What a step leads to: the end of the run, or more of it.
type Next<T = ()> = Result<T, WhatIfEnding>;

fn inconclusive(what: &str) -> WhatIfEnding {
    WhatIfEnding::Inconclusive(what.to_owned())
}

impl From<Failure> for WhatIfEnding {
    fn from(failure: Failure) -> Self {
        Self::Inconclusive(match failure {
            Failure::Collision(_) => "memory that ttd itself uses".into(),
            Failure::Diverged { what, .. }
            | Failure::Damaged(what)
            | Failure::NoSandbox(what)
            | Failure::System(what) => what,
        })
    }
}

/// All that a what-if run has beside its machine.
struct RunState {
    /// When it left the record.
    began: Tick,
    used_answers: UsedAnswers,
    files: Files,
    pipes: Pipes,
    clocks: Clocks,
    new_memory: NewMemory,
    turns: Turns,
    /// For each signal whose action it has set, whether that is not the default.
    caught_signals: FxHashMap<i32, bool>,
    printed: Printed,
    /// How often it has come to each instruction that has a probe.
    visits: FxHashMap<Landmark, u32>,
    repetition: Option<Repetition>,
    events: u64,
    next_output: u64,
    journal: Option<Journal>,
    /// Set if an event happened only in part, which no journal can describe.
    failure: Option<Failure>,
}

impl RunState {
    fn count_visit(&mut self, landmark: Landmark) {
        let visits = self.visits.entry(landmark).or_default();
        *visits = visits.saturating_add(1);
    }

    /// For a run that leaves the record where `machine` now is.
    fn new(machine: &Machine, record: &mut Record, printed: Printed, turn_ticks: u64) -> Self {
        Self::since(machine.engine.tick(), record, printed, turn_ticks)
    }

    fn since(began: Tick, record: &mut Record, printed: Printed, turn_ticks: u64) -> Self {
        let (used_answers, clocks, new_memory, visits, caught_signals) = Default::default();
        Self {
            began,
            used_answers,
            files: Files::new(record.files.table_at(began)),
            pipes: Pipes::default(),
            clocks,
            new_memory,
            turns: Turns::new(turn_ticks),
            caught_signals,
            printed,
            visits,
            repetition: None,
            events: 0,
            next_output: record.next_output_at(began),
            journal: None,
            failure: None,
        }
    }
}

struct WhatIf<'a> {
    machine: &'a mut Machine,
    outside: &'a mut dyn Outside,
    record: &'a Record,
    state: &'a mut RunState,
}

impl WhatIf<'_> {
    /// Makes the intervention, and runs for at most `ticks`.
    fn run(&mut self, intervention: &Intervention, ticks: u64) -> WhatIfEnding {
        let limit = Tick(self.state.began.0.saturating_add(ticks));
        let mut next = self.intervene(intervention);
        while next.is_ok() {
            next = self.go_on(limit);
        }
        next.err().unwrap_or(WhatIfEnding::OutOfTicks)
    }

    /// Runs to the next stop, and deals with it.
    fn go_on(&mut self, limit: Tick) -> Next {
        self.run_to_stop(limit).and_then(|stop| self.deal_with(stop))
    }

    fn run_to_stop(&mut self, limit: Tick) -> Next<Stop> {
        let Machine { engine, cpu, threads, .. } = self.machine;
        let now = engine.tick();
        if now >= limit {
            return Err(WhatIfEnding::OutOfTicks);
        }
        let turn_ends = if threads.len() > 1 { self.state.turns.end_of_turn(now) } else { limit };
        Ok(engine.run(cpu, limit.min(turn_ends) - now))
    }

    /// Runs one instruction, whether or not it has a probe.
    fn step(&mut self) -> Next {
        loop {
            match self.machine.engine.step(&mut self.machine.cpu) {
                Stop::Stepped => return Ok(()),
                Stop::Fault(fault) if self.machine.is_first_write(fault.address) => {}
                stop => return self.deal_with(stop),
            }
        }
    }

    fn deal_with(&mut self, stop: Stop) -> Next {
        match stop {
            Stop::Tick => {
                match &mut self.state.journal {
                    Some(journal) => journal.note_stop_before_tick(self.machine),
                    None => self.machine.engine.branches().clear(),
                }
                self.end_turn_if_over()
            }
            Stop::Probe => {
                let address = self.machine.cpu.pc;
                self.state.count_visit(Landmark { address, next: None });
                self.repeat_alterations()?;
                self.step()?;
                self.state.count_visit(Landmark { address, next: Some(self.machine.cpu.pc) });
                Ok(())
            }
            Stop::Syscall => self.system_call(),
            Stop::Input(kind) => self.read_input(kind),
            Stop::Fault(fault) if self.machine.is_first_write(fault.address) => Ok(()),
            Stop::Fault(fault) if self.open_recorded_page(fault.address)? => Ok(()),
            Stop::Fault(fault) => self.die_of(fault, SignalCause::Fault),
            Stop::Trap { fault, next } => self.die_of(fault, SignalCause::Trap { next }),
            Stop::Unsupported(what) => Err(inconclusive(what)),
            Stop::Stepped
            | Stop::Paused
            | Stop::ReadsFlags
            | Stop::SharedAccess
            | Stop::SharedCode => Err(inconclusive("single-stepping")),
        }
    }

    /// No handler runs, so a signal that the recorded run survived has no known effect.
    fn die_of(&mut self, fault: GuestFault, cause: SignalCause) -> Next {
        let GuestFault { signal, code, address, .. } = fault;
        let (number, sequence) = (signal as u8, self.sequence());
        // A ranking takes a crash for a failure whatever its handler does. A trace must be exact.
        let must_be_exact = self.state.journal.is_some();
        if self.record.survived_signals.contains(&number) || must_be_exact && self.may_catch(signal)
        {
            return Err(inconclusive("a signal handler"));
        }
        self.happen(EventKind::Signal { sequence, number, code, address, cause }, &[])?;
        Err(WhatIfEnding::Signalled(number))
    }

    fn sequence(&self) -> u64 {
        self.record.last_sequence + self.state.events + 1
    }

    fn happen(&mut self, kind: EventKind, effects: &[Effect<'_>]) -> Next {
        self.happen_and_resume(kind, effects, self.machine.cpu.pc)
    }

    /// Lets an event happen as a replay would. `resume` counts only for an input instruction.
    fn happen_and_resume(
        &mut self,
        kind: EventKind,
        effects: &[Effect<'_>],
        resume: Address,
    ) -> Next {
        let machine = &mut *self.machine;
        let event = Event {
            tick: machine.engine.tick(),
            thread: machine.thread,
            pc: machine.cpu.pc,
            resume,
            flags: machine.cpu.flags as u16,
            registers: machine.cpu.digest(),
            repeats_left: None,
            memory: None,
            kind,
        };
        let happened = machine.begin_event(&event).and_then(|()| {
            effects.iter().try_for_each(|effect| machine.take_effect(effect, self.outside))
        });
        if let Err(failure) = happened {
            self.state.failure = Some(failure.clone());
            return Err(failure.into());
        }
        machine.engine.count_event();
        self.state.events += 1;
        match &mut self.state.journal {
            Some(journal) => {
                journal.add(machine, Event { resume: machine.cpu.pc, ..event }, effects)
            }
            None => Ok(()),
        }
    }
}
