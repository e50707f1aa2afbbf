//! Breakpoints, watchpoints and the ends of steps, as a worker looks for them. Every test is made
//! here, so that the client hears only of hits.

use std::ops::{Range, RangeInclusive};
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use ttd_symbols::{Bytecode, NoValue};
use ttd_trace_format::{Address, Position, Span, ThreadId, Tick};

use super::run_observed::{RunObserver, run_observed};
use crate::machine::{Failure, Machine, Outside, Touch};

/// What a search looks for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SearchTarget {
    /// Of those at one address, the first that passes its tests is the hit.
    pub probes: Vec<Probe>,
    /// Probes with no tests, which may be very many.
    pub addresses: Vec<Address>,
    pub watchpoints: Vec<Watchpoint>,
    /// Only this thread's doings count.
    pub thread: Option<ThreadId>,
    /// Every instruction is a hit.
    pub each_instruction: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    pub address: Address,
    /// When the code that is meant is at that address.
    pub during: Range<Tick>,
    pub thread: Option<ThreadId>,
    pub call: Option<CallTest>,
    pub condition: Option<Bytecode>,
    /// To work out at each hit.
    pub values: Vec<Bytecode>,
}

impl Probe {
    pub fn at(address: Address) -> Self {
        let (thread, call, condition, values) = Default::default();
        Self { address, during: Tick(0)..Tick(u64::MAX), thread, call, condition, values }
    }
}

/// Which calls of a function count, by their frame addresses.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CallTest {
    /// Without it, the stack pointer is tested.
    pub frame_address: Option<Bytecode>,
    pub within: RangeInclusive<u64>,
    pub except: Vec<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watchpoint {
    pub span: Span,
    pub kind: WatchKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum WatchKind {
    Write,
    /// A write that leaves a different value.
    Change,
    Read,
    /// A read or a write.
    Access,
}

impl Undecided {
    /// Counts in some that came later.
    pub fn add(known: &mut Option<Self>, more: Option<Self>) {
        match (known, more) {
            (Some(known), Some(more)) => known.count = known.count.saturating_add(more.count),
            (known, more) => *known = known.or(more),
        }
    }
}

impl WatchKind {
    pub fn sees_reads(self) -> bool {
        matches!(self, Self::Read | Self::Access)
    }
}

/// One leg of a search, from where the worker is.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SearchLeg {
    /// Hits come before this.
    pub bound: Position,
    /// Probes at this position do not count, though what its instruction touches does.
    pub passed: Option<Position>,
    pub keep: KeptHit,
    pub time: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum KeptHit {
    /// Stop at this many hits.
    First(usize),
    Last,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hit {
    /// Before the instruction or event.
    pub position: Position,
    pub thread: ThreadId,
    pub cause: HitCause,
    pub values: Vec<Result<u128, NoValue>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum HitCause {
    Probe(usize),
    /// One of the plain addresses, or any instruction.
    Instruction,
    Watchpoint {
        index: usize,
        address: Address,
        after: Position,
    },
}

/// Conditions that had no value, and so did not hold.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Undecided {
    pub count: u64,
    pub first: Position,
    pub why: NoValue,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SearchResult {
    /// Where the worker now is.
    pub position: Position,
    pub ended: bool,
    pub hits: Vec<Hit>,
    pub undecided: Option<Undecided>,
}

#[derive(Default)]
pub(super) struct ArmedSearch {
    target: SearchTarget,
    /// The probes at each address. A plain address has none.
    probes: FxHashMap<Address, Vec<usize>>,
}

impl ArmedSearch {
    pub fn aim(machine: &mut Machine, target: SearchTarget) -> Self {
        let mut probes: FxHashMap<_, _> =
            target.addresses.iter().map(|&address| (address, Vec::new())).collect();
        for (index, probe) in target.probes.iter().enumerate() {
            probes.entry(probe.address).or_default().push(index);
        }
        machine.engine.set_probes(probes.keys().copied());
        let watchpoints = target.watchpoints.iter();
        let reads = watchpoints.clone().any(|watchpoint| watchpoint.kind.sees_reads());
        machine.set_watched(watchpoints.map(|watchpoint| watchpoint.span).collect(), reads);
        Self { target, probes }
    }

    pub fn search(
        &self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
        search: SearchLeg,
    ) -> Result<SearchResult, Failure> {
        let mut search_pass =
            SearchPass { armed_search: self, search, found: SearchResult::default() };
        run_observed(machine, outside, search.bound, search.time, &mut search_pass)?;
        Ok(SearchResult {
            position: machine.position(),
            ended: machine.has_ended(),
            ..search_pass.found
        })
    }
}

struct SearchPass<'a> {
    armed_search: &'a ArmedSearch,
    search: SearchLeg,
    found: SearchResult,
}

impl SearchPass<'_> {
    fn counts(&self, thread: ThreadId) -> bool {
        self.armed_search.target.thread.is_none_or(|wanted| wanted == thread)
    }

    fn add(&mut self, hit: Hit) {
        if self.search.keep == KeptHit::Last {
            self.found.hits.clear();
        }
        self.found.hits.push(hit);
    }

    fn passes(&mut self, probe: &Probe, machine: &Machine) -> bool {
        let position = machine.position();
        let applies = probe.during.contains(&position.tick)
            && probe.thread.is_none_or(|thread| thread == machine.thread)
            && probe.call.as_ref().is_none_or(|call| call.admits(machine));
        let Some(condition) = probe.condition.as_ref().filter(|_| applies) else { return applies };
        condition.test(machine).unwrap_or_else(|why| {
            self.found
                .undecided
                .get_or_insert(Undecided { count: 0, first: position, why })
                .count += 1;
            false
        })
    }
}

impl CallTest {
    fn admits(&self, machine: &Machine) -> bool {
        let computed = self.frame_address.as_ref().and_then(|code| code.evaluate(machine).ok());
        let address = computed.map_or(machine.cpu.stack_pointer().0, |bits| bits as u64);
        self.within.contains(&address) && !self.except.contains(&address)
    }
}

impl RunObserver for SearchPass<'_> {
    fn at_probe(&mut self, machine: &Machine) {
        let ArmedSearch { target, probes } = self.armed_search;
        let (position, thread) = (machine.position(), machine.thread);
        if !self.counts(thread) || self.search.passed == Some(position) {
            return;
        }
        let here = probes.get(&position.pc);
        if target.each_instruction || here.is_some_and(Vec::is_empty) {
            return self.add(Hit {
                position,
                thread,
                cause: HitCause::Instruction,
                values: Vec::new(),
            });
        }
        let mut here = here.into_iter().flatten().copied();
        if let Some(index) = here.find(|&index| self.passes(&target.probes[index], machine)) {
            let values = target.probes[index].values.iter().map(|code| code.evaluate(machine));
            self.add(Hit {
                position,
                thread,
                cause: HitCause::Probe(index),
                values: values.collect(),
            });
        }
    }

    fn after_touch(&mut self, machine: &Machine, touch: &Touch) {
        let Touch { position, thread, index, span, .. } = *touch;
        let is_hit = match self.armed_search.target.watchpoints[index].kind {
            WatchKind::Write => touch.writes,
            WatchKind::Change => touch.changed,
            WatchKind::Read => touch.reads,
            WatchKind::Access => true,
        };
        if is_hit && self.counts(thread) {
            let cause =
                HitCause::Watchpoint { index, address: span.start, after: machine.position() };
            self.add(Hit { position, thread, cause, values: Vec::new() });
        }
    }

    fn wants_each_instruction(&self, machine: &Machine) -> bool {
        self.armed_search.target.each_instruction && self.counts(machine.thread)
    }

    fn has_enough(&self) -> bool {
        matches!(self.search.keep, KeptHit::First(count) if self.found.hits.len() >= count)
    }
}
