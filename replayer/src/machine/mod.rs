//! The replay of one image: the engine, plus the trace in place of the kernel. It lives in a
//! worker process, goes only forward, and runs all of the guest's threads on one host thread.
//!
//! At any position the next thing to happen is either an event, if the record has one there, or
//! else the instruction at `pc`. Each event and each chunk's end is checked against the record.

mod address_space;
mod amend;
mod apply;
mod divergence_digests;
mod happening;
mod savepoint;
mod script;
mod state;
mod watch;
mod what_if;

use std::collections::BTreeMap;
use std::os::fd::BorrowedFd;

use serde::{Deserialize, Serialize};
use ttd_engine::{Cpu, Engine, MemoryScanner, Reciprocals, Stop, XsaveFeatures};
use ttd_trace_format::{
    Address, Branches, CpuModel, Event, EventKind, FileId, ImageId, InputKind, Origin, Position,
    SignalCause, Span, Stream, ThreadId, Tick, Trace,
};

use self::amend::Amending;
pub use self::amend::{
    Amended, Amendment, Check, CheckedMemory, Digests, Edit, EditedPart, Purpose, Wanted,
};
pub use self::divergence_digests::DivergenceDigests;
pub use self::happening::{Change, Happening};
use self::savepoint::Savepoint;
use self::script::Script;
pub(crate) use self::state::StateChain;
pub use self::watch::Touch;
use self::watch::Watch;
pub use self::what_if::{
    Alteration, Computation, ExpectedOutput, Experiment, Intervention, Landmark, OutputSummary,
    Postponement, Repetition, WhatIfEnding, WhatIfOutcome,
};
pub(crate) use self::what_if::{
    DiversionRequest, DivertedRun, Experiments, JournalChunk, RecordedWhatIf,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Failure {
    Diverged { position: Position, what: String, digests: Box<DivergenceDigests> },
    Damaged(String),
    Collision(Span),
    NoSandbox(String),
    System(String),
}

impl From<ttd_trace_format::Error> for Failure {
    fn from(error: ttd_trace_format::Error) -> Self {
        match error {
            ttd_trace_format::Error::Damaged(what) => Self::Damaged(what),
            other => Self::System(other.to_string()),
        }
    }
}

/// What a replay needs from beyond the sandbox.
pub trait Outside {
    /// A file that holds the stored contents.
    fn file(&mut self, id: FileId) -> Result<BorrowedFd<'_>, Failure>;
    fn output(&mut self, order: u64, stream: Stream, bytes: &[u8]) -> Result<(), Failure>;
    /// For a [`WorkerJob`](crate::WorkerJob), to say how far it has got.
    fn report(&mut self, _position: Position) {}
}

/// Why [`Machine::run`] returned. In each case, what is named has not happened yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    /// The next instruction or event would take the clock past the limit.
    Limit,
    /// The next instruction has a probe, or touches watched memory.
    Probe,
    /// Call [`Machine::step`] to let it happen.
    Event,
    /// Nothing more is recorded.
    End,
}

#[derive(Clone)]
pub struct Thread {
    /// Out of date for the thread that is running.
    pub cpu: Box<Cpu>,
    /// It differs from the image's for a `vfork` child.
    pub process: ThreadId,
    /// The system call in which it gave way to another thread.
    pub waiting_in: Option<u32>,
    /// It has exited, and no other has taken over yet.
    pub gone: bool,
}

pub struct Machine {
    pub engine: Engine,
    /// The running thread's.
    pub cpu: Box<Cpu>,
    pub thread: ThreadId,
    pub threads: BTreeMap<ThreadId, Thread>,
    trace: &'static Trace,
    run: usize,
    script: Script,
    scanner: MemoryScanner,
    watch: Watch,
    /// Set once its input is edited.
    amending: Option<Box<Amending>>,
    /// The tick at which a chunk ends whose log is wanted, and then that log.
    wanted_log: (Tick, Option<Branches>),
    savepoint: Option<Box<Savepoint>>,
    checks_branches: bool,
}

/// Whether an event is the doing of the instruction at its `pc`, and not something before it.
pub fn executes(event: &Event) -> bool {
    match event.kind {
        EventKind::Syscall { .. } | EventKind::Exec { .. } | EventKind::Input(_) => true,
        EventKind::Signal { cause, .. } => cause != SignalCause::Sent,
        _ => false,
    }
}

impl Machine {
    /// Before the first event of an image that began with `execve`. The engine must be unused or
    /// renewed.
    pub fn new(
        mut engine: Engine,
        scanner: MemoryScanner,
        trace: &'static Trace,
        run: usize,
        image: ImageId,
    ) -> Result<Self, Failure> {
        let script = Script::open(trace, run, image)?;
        if trace.runs()[run].start.cpu == CpuModel::Native {
            engine.features = XsaveFeatures::AVX512;
        }
        if let Some(table) = trace.runs()[run].cpu_use.reciprocals {
            let malformed = || Failure::Damaged("its table of reciprocals is malformed".into());
            engine.use_reciprocals(
                Reciprocals::from_bytes(&trace.blob(table)?).ok_or_else(malformed)?,
            );
        }
        let thread = script.image.start.process;
        let threads = [(thread, Thread::new(Cpu::default(), thread))].into();
        let (cpu, watch, amending, wanted_log) = Default::default();
        Ok(Self {
            engine,
            cpu,
            thread,
            threads,
            trace,
            run,
            script,
            scanner,
            watch,
            amending,
            wanted_log,
            savepoint: None,
            checks_branches: true,
        })
    }

    /// Goes on as the child of the `fork` that is the next event.
    pub fn follow_fork(&mut self, child: ImageId) -> Result<(), Failure> {
        let script = Script::open(self.trace, self.run, child)?;
        let here = self.position();
        if !matches!(script.image.start.origin, Origin::Fork(creator) if (creator.image, creator.tick) == (here.image, here.tick))
        {
            return Err(Failure::Damaged(format!("image {child} was not forked at {here}")));
        }
        self.thread = script.image.start.process;
        self.threads = [(self.thread, Thread::new(Cpu::default(), self.thread))].into();
        self.engine.branches().clear();
        self.script = script;
        Ok(())
    }

    pub fn position(&self) -> Position {
        Position { image: self.script.image.id(), tick: self.engine.tick(), pc: self.cpu.pc }
    }

    /// The event that happens at this very position, if one does.
    #[inline]
    pub fn event_here(&self) -> Option<&Event> {
        self.script
            .next
            .as_ref()
            .filter(|event| (event.tick, event.pc) == (self.engine.tick(), self.cpu.pc))
    }

    pub fn has_ended(&self) -> bool {
        self.script.is_over()
    }

    /// Runs instructions, but no event, and takes the clock no further than `limit`.
    pub fn run(&mut self, limit: Tick) -> Result<Pause, Failure> {
        loop {
            if self.has_ended() {
                return Ok(Pause::End);
            }
            let now = self.engine.tick();
            if let Some(event) = self.event_here() {
                return Ok(match executes(event) && self.engine.meets_probe(&self.cpu) {
                    true => Pause::Probe,
                    false if now >= limit => Pause::Limit,
                    false => Pause::Event,
                });
            }
            let (goal, stops_by_itself) = self.script.next_stop();
            // Anything else can happen between any two instructions, and is crept up on.
            let last_full_tick =
                if stops_by_itself { goal.tick } else { Tick(goal.tick.0.saturating_sub(1)) };
            let creeping = now > last_full_tick
                || !stops_by_itself && now == last_full_tick && self.would_tick();
            let stop = if !creeping {
                self.engine.run(&mut self.cpu, last_full_tick.min(limit) - now)
            } else if self.engine.meets_probe(&self.cpu) {
                Stop::Probe
            } else if now >= limit && self.would_tick() {
                Stop::Tick
            } else {
                self.engine.step(&mut self.cpu)
            };
            self.check_stop(stop)?;
            match stop {
                Stop::Probe if !self.has_ended() && self.event_here().is_none_or(executes) => {
                    return Ok(Pause::Probe);
                }
                Stop::Tick
                    if self.engine.tick() >= limit
                        && !self.has_ended()
                        && self.event_here().is_none() =>
                {
                    return Ok(Pause::Limit);
                }
                _ => {}
            }
        }
    }

    /// As [`Self::run`], but [`Pause::Limit`] comes at the first position that is not before
    /// `bound`, which need not be one that occurs.
    pub fn run_to(&mut self, bound: Position) -> Result<Pause, Failure> {
        if self.engine.tick() < bound.tick {
            match self.run(Tick(bound.tick.0 - 1))? {
                Pause::Limit => {}
                pause => return Ok(pause),
            }
        }
        while self.position() < bound {
            if self.has_ended() {
                return Ok(Pause::End);
            }
            if self.is_at_instruction() && self.engine.meets_probe(&self.cpu) {
                return Ok(Pause::Probe);
            }
            if self.event_here().is_some() {
                return Ok(Pause::Event);
            }
            let stop = self.engine.step(&mut self.cpu);
            self.check_stop(stop)?;
        }
        Ok(Pause::Limit)
    }

    /// Whether the next thing to happen is the doing of the instruction at `pc`.
    #[inline]
    pub fn is_at_instruction(&self) -> bool {
        self.event_here().is_none_or(executes)
    }

    /// Lets one thing happen, an event or an instruction, and ignores probes. False at the end.
    pub fn step(&mut self, outside: &mut dyn Outside) -> Result<bool, Failure> {
        if self.has_ended() {
            return Ok(false);
        }
        match self.event_here().copied() {
            Some(event) => self.apply(&event, outside)?,
            None => {
                let stop = self.engine.step(&mut self.cpu);
                self.check_stop(stop)?;
            }
        }
        Ok(true)
    }

    /// Runs, with events, until [`Pause::Limit`], [`Pause::Probe`] or [`Pause::End`].
    pub fn run_through_events(
        &mut self,
        limit: Tick,
        outside: &mut dyn Outside,
    ) -> Result<Pause, Failure> {
        loop {
            match self.run(limit)? {
                Pause::Event => _ = self.step(outside)?,
                pause => return Ok(pause),
            }
        }
    }

    /// Runs to the end of the chunk that ends at this tick, and returns its branches.
    pub fn log_of_chunk(
        &mut self,
        end: Tick,
        outside: &mut dyn Outside,
    ) -> Result<Branches, Failure> {
        self.wanted_log = (end, None);
        while self.run_through_events(end, outside)? == Pause::Probe {}
        let log = self.wanted_log.1.take();
        log.ok_or_else(|| Failure::Damaged(format!("no chunk ends at tick {end}")))
    }

    fn would_tick(&self) -> bool {
        let pc = self.cpu.pc;
        self.engine
            .instruction_at(pc)
            .is_ok_and(|instruction| ttd_engine::flow_of(&instruction).ticks(pc))
    }

    /// Checks that the record allows the guest to be where it has stopped.
    #[inline]
    fn check_stop(&mut self, stop: Stop) -> Result<(), Failure> {
        if matches!(stop, Stop::Fault(fault) if self.is_first_write(fault.address)) {
            return Ok(());
        }
        self.settle()?;
        if self.event_here().is_some() || self.has_ended() {
            return Ok(());
        }
        let goal = self.script.next_stop().0;
        let what = match stop {
            Stop::Tick if self.engine.tick() < goal.tick => return Ok(()),
            Stop::Stepped | Stop::Probe if self.position() <= goal => return Ok(()),
            // The traces of ttd 0.1.0 have no event for `sgdt` and its kin.
            Stop::Input(InputKind::Descriptor) if self.position() < goal => {
                let stop = self.engine.sample(&mut self.cpu);
                return self.check_stop(stop);
            }
            Stop::Syscall => "it made a system call that is not recorded there".into(),
            Stop::Input(kind) => {
                format!("it ran an instruction ({kind:?}) whose result is not recorded there")
            }
            Stop::Fault(fault) if fault.signal == libc::SIGILL => {
                "this processor lacks an instruction that the recorded one had".into()
            }
            Stop::Fault(fault) | Stop::Trap { fault, .. } => {
                format!(
                    "it met signal {} at {}, and the recorded run did not",
                    fault.signal, fault.address
                )
            }
            Stop::Unsupported(what) => format!("it reached {what}"),
            _ => format!("it did not pass through {goal}, as the recorded run did"),
        };
        Err(self.diverged(what))
    }

    /// Moves on to the next chunk, for as long as the present one ends here.
    #[inline]
    fn settle(&mut self) -> Result<(), Failure> {
        while let Some(summary) = self.script.ending_at(self.engine.tick(), self.cpu.pc) {
            if self.checks_branches && self.engine.branches().digest() != summary.branch_digest {
                return Err(self.diverged("a branch before here went another way"));
            }
            if summary.end.is_some_and(|end| end.registers != self.cpu.digest()) {
                let (tick, registers) = (summary.end_tick, self.cpu.digest());
                self.differs(Amendment::ChunkEnd { tick, registers })?;
            }
            if self.wanted_log.0 == summary.end_tick {
                self.wanted_log.1 = Some(std::mem::take(self.engine.branches()));
            }
            self.engine.branches().clear();
            self.script.next_chunk()?;
        }
        Ok(())
    }

    /// A divergence noticed here. If a branch went wrong earlier, the position is that branch's
    /// tick, with a `pc` of 0: another replay up to that tick finds the instruction.
    fn diverged(&mut self, what: impl Into<String>) -> Failure {
        let (here, digests) = (self.position(), self.divergence_digests());
        match self.script.first_wrong_tick(self.engine.branches()) {
            Some(tick) => Failure::Diverged {
                position: Position { tick, pc: Address(0), ..here },
                what: "this branch went the other way".into(),
                digests,
            },
            None => Failure::Diverged { position: here, what: what.into(), digests },
        }
    }
}

impl Thread {
    fn new(cpu: Cpu, process: ThreadId) -> Self {
        Self { cpu: cpu.into(), process, waiting_in: None, gone: false }
    }
}
