//! Follows a replay in its worker, and gathers the condition of its path.
//!
//! While no register holds input, the program runs at full speed, with watchpoints on the memory that
//! does. From the first touch it goes one instruction at a time, until it has been quiet for a while.

mod kernel;
mod routines;
mod supplies;

use std::time::Instant;

use iced_x86::InstructionInfoFactory;
use rustc_hash::FxHashMap;
use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_replayer::machine::{Failure, Machine, Outside};
use ttd_symbols::{Bytecode, TargetRegister};
use ttd_trace_format::{Address, Backing, EventKind, Position, ThreadId};

use self::routines::Shortcut;
use self::supplies::InputSupplies;
use crate::condition::{self, ConditionInputs};
use crate::path::{DecisionKind, FollowRequest, Path};
use crate::term::{Term, Terms};
use crate::x86::shadow::ShadowRegisters;
use crate::x86::{Decoded, InstructionContext, Interpreter};

/// After so many instructions that touch no input, it is worth setting watchpoints again.
const QUIET: u64 = 100_000;
/// After so many, input that is still in a register is taken to be left over.
const STALE: u64 = 2_000_000;
const MOST_TERMS: usize = 3_000_000;
const MOST_DECISIONS: usize = 200_000;
const TICKS_BETWEEN_LOOKS: u64 = 1 << 20;

impl ttd_replayer::WorkerJob for FollowRequest {
    const NAME: &str = "follow the input";
    type Answer = Path;

    fn run(&self, machine: &mut Machine, outside: &mut dyn Outside) -> Result<Path, Failure> {
        follow(self, machine, outside)
    }
}

fn follow(
    request: &FollowRequest,
    machine: &mut Machine,
    outside: &mut dyn Outside,
) -> Result<Path, Failure> {
    let mut follower = PathFollower {
        request,
        it: Interpreter { used: vec![0; request.supplies.len()], ..Interpreter::default() },
        supplies: InputSupplies::new(&request.supplies),
        code: FxHashMap::default(),
        factory: InstructionInfoFactory::new(),
        thread: machine.thread,
        other_threads: FxHashMap::default(),
        interrupted: Vec::new(),
        shortcut: None,
        quiet: QUIET,
        is_watching: false,
        is_over: false,
        path: Path::default(),
    };
    follower.run(machine, outside)?;
    let PathFollower {
        it: Interpreter { terms, mut decisions, approximations, used, .. },
        path,
        ..
    } = follower;
    let nodes = terms.export(decisions.iter_mut().map(|it| &mut it.term));
    Ok(Path { nodes, decisions, approximations, used, ..path })
}

struct PathFollower<'a> {
    request: &'a FollowRequest,
    it: Interpreter,
    supplies: InputSupplies<'a>,
    /// With whether it is generated, and so must be decoded each time.
    code: FxHashMap<Address, (Decoded, bool)>,
    factory: InstructionInfoFactory,
    thread: ThreadId,
    other_threads: FxHashMap<ThreadId, ShadowRegisters>,
    /// The registers of whatever a signal handler is running over.
    interrupted: Vec<(ThreadId, ShadowRegisters)>,
    shortcut: Option<Shortcut>,
    /// The instructions since one touched input.
    quiet: u64,
    /// The watchpoints cover all input.
    is_watching: bool,
    is_over: bool,
    path: Path,
}

impl ConditionInputs for InstructionContext<'_> {
    fn terms(&mut self) -> &mut Terms {
        &mut self.it.terms
    }

    fn register(&mut self, register: TargetRegister) -> Option<Term> {
        Some(match register {
            TargetRegister::General(number @ ..16) => self.part(RegisterSlot(number), 0, 8),
            TargetRegister::Xmm(number) => self.part(RegisterSlot::vector(number), 0, 16),
            _ => self.it.terms.constant(self.target.register(register)?, 128),
        })
    }

    fn load(&mut self, address: Term, size: usize) -> Option<Term> {
        InstructionContext::load(self, address, size)
    }
}

impl PathFollower<'_> {
    fn context<'a>(&'a mut self, machine: &'a Machine) -> InstructionContext<'a> {
        InstructionContext { it: &mut self.it, cpu: &machine.cpu, target: machine }
    }

    fn run(&mut self, machine: &mut Machine, outside: &mut dyn Outside) -> Result<(), Failure> {
        let (request, started) = (self.request, Instant::now());
        self.supplies.mark_arguments(&mut self.it, machine);
        let stops =
            request.goal.iter().map(|it| it.address).chain(request.routines.iter().map(|it| it.0));
        let stops = rustc_hash::FxHashSet::from_iter(stops);
        machine.engine.set_probes(stops.iter().copied());
        for turn in 0u64.. {
            let may_rush = self.may_rush();
            if may_rush {
                self.rush(machine)?;
            }
            self.it.now = machine.position();
            if self.is_over
                || machine.has_ended()
                || request.until.is_some_and(|it| self.it.now >= it)
            {
                break;
            }
            let is_large =
                self.it.terms.nodes.len() > MOST_TERMS || self.it.decisions.len() > MOST_DECISIONS;
            if is_large || (may_rush || turn % 4096 == 0) && started.elapsed() > request.time {
                self.it.approximations.note("the rest of a path that was too long to follow");
                break;
            }
            if machine.is_at_instruction() {
                self.end_shortcut(machine);
                if stops.contains(&machine.cpu.pc) {
                    self.visit_goal(machine);
                    self.begin_shortcut(machine);
                }
                if self.is_over {
                    break;
                }
                self.look(machine);
            }
            match machine.happening()? {
                Some(happening) => self.let_happen(&happening, machine, outside)?,
                None => _ = machine.step(outside)?,
            }
        }
        if self.shortcut.as_ref().is_some_and(|it| it.has_touched_input) && request.until.is_none()
        {
            self.it.approximations.note("a call to the C library that never returned");
        }
        Ok(())
    }

    fn may_rush(&mut self) -> bool {
        if self.quiet < QUIET || self.shortcut.is_some() {
            return false;
        }
        if self.quiet > STALE && !self.it.registers.is_plain() {
            self.it.approximations.note("input that lay long unused in a register");
            self.it.registers = ShadowRegisters::default();
        }
        (self.is_watching || self.quiet.is_multiple_of(1024) || self.quiet == QUIET)
            && self.it.registers.is_plain()
    }

    /// Runs until something may touch input.
    fn rush(&mut self, machine: &mut Machine) -> Result<(), Failure> {
        if !std::mem::replace(&mut self.is_watching, true) {
            let terms = &self.it.terms;
            machine.set_watched(self.it.memory.sweep(|term| terms.fixed(term).is_none()), true);
        }
        let now = machine.position();
        let leg = Position { tick: now.tick + TICKS_BETWEEN_LOOKS, pc: Address(0), ..now };
        machine.run_to(self.request.until.map_or(leg, |it| it.min(leg))).map(drop)
    }

    fn stir(&mut self) {
        (self.quiet, self.is_watching) = (0, false);
    }

    fn look(&mut self, machine: &Machine) {
        let (pc, cpu) = (machine.cpu.pc, &*machine.cpu);
        if self.code.get(&pc).is_none_or(|(_, can_change)| *can_change) {
            let Ok(instruction) = machine.engine.instruction_at(pc) else { return };
            let mapping = machine.engine.space.mappings.at(pc).map(|it| it.1);
            let can_change =
                mapping.is_none_or(|it| it.protection.writable() || it.backing == Backing::Zeros);
            self.code.insert(pc, (Decoded::new(instruction, &mut self.factory), can_change));
        }
        let (decoded, _) = &self.code[&pc];
        let is_touched = self.it.is_touched(decoded, cpu);
        let completes =
            machine.event_here().is_none_or(|it| !matches!(it.kind, EventKind::Signal { .. }));
        self.quiet += 1;
        match self.shortcut.as_mut().filter(|it| it.thread == self.thread) {
            None if is_touched => {
                self.it.interpret(decoded, cpu, machine);
                self.path.interpreted += 1;
                self.stir();
            }
            shortcut => {
                shortcut.into_iter().for_each(|it| it.has_touched_input |= is_touched);
                if completes {
                    self.it.pass_over(decoded, cpu);
                }
            }
        }
    }

    fn truth(&mut self, code: &Bytecode, machine: &Machine) -> Term {
        let actual = u128::from(code.test(machine).unwrap_or(false));
        let term = condition::truth(code, &mut self.context(machine));
        term.filter(|it| self.it.terms.value(*it) == actual).unwrap_or_else(|| {
            self.it.approximations.note("a condition with floats, texts or containers");
            self.it.terms.constant(actual, 1)
        })
    }

    fn visit_goal(&mut self, machine: &Machine) {
        let Some(point) = self.request.goal.iter().find(|it| it.address == machine.cpu.pc) else {
            return;
        };
        self.path.visits += 1;
        if self.path.visits <= self.request.early_visits || self.request.until.is_some() {
            return;
        }
        for assumption in &point.assumptions {
            let holds = self.truth(assumption, machine);
            self.it.decide(holds, DecisionKind::Assumption);
            self.is_over = self.it.terms.value(holds) == 0;
            if self.is_over {
                return;
            }
        }
        match point.condition.as_ref().map(|it| self.truth(it, machine)) {
            Some(holds) if self.it.terms.value(holds) == 0 => {
                self.it.decide(holds, DecisionKind::Goal)
            }
            _ => (self.path.arrival, self.is_over) = (Some(self.it.now), true),
        }
    }
}
