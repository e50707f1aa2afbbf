//! The worker's side of a monitor: turns a replay into events, and feeds them to the slicers.
//!
//! All its state is in the worker's memory, so the copy that follows a `fork` knows what happened
//! before it, just as the child does.
//!
//! A return is seen where it lands. The call leaves a note under the stack slot of its return
//! address, and a probe at that address. That needs no debug info, and holds through tail calls.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_engine::{Cpu, memory, reg};
use ttd_symbols::{NoValue, Target, TargetRegister, demangle};
use ttd_trace_format::{Address, Backing, EventKind, Mapping, Position, Span, Tick};

use super::protocol::{
    CompiledExpression, MonitorEvent, MonitorFindings, MonitorRequest, MonitorSite, ObservedEvent,
    PlacedSites, SiteTrigger, Skipped,
};
use super::slicing::Slicer;
use crate::machine::{Failure, Machine, Outside, Pause};

/// A run returns once it has this many matches.
const BATCH: usize = 1024;
const WORD: u64 = 8;
const LONGEST_TYPE_NAME: u64 = 1024;

#[derive(Default)]
pub struct MonitorObserver {
    /// Each with its number of parameters.
    slicers: Vec<(Slicer<MonitorEvent>, usize)>,
    by_address: FxHashMap<Address, Rc<[Rc<MonitorSite>]>>,
    by_syscall: FxHashMap<u32, Rc<[Rc<MonitorSite>]>>,
    watches: Rc<[(Span, Rc<MonitorSite>)]>,
    loader: Option<Span>,
    code: Vec<(Span, Mapping)>,
    /// Calls whose return is awaited, by where their return address is on the stack.
    open_calls: FxHashMap<Address, Vec<OpenCall>>,
    return_addresses: FxHashSet<Address>,
    /// Changing the probes makes the engine stop a second time where it is.
    last_probe: Option<Position>,
    findings: MonitorFindings,
}

struct OpenCall {
    site: Rc<MonitorSite>,
    return_address: Address,
    arguments: Arguments,
}

/// The registers in which a call passes anything.
#[derive(Clone, Copy)]
struct Arguments {
    general: [u64; 16],
    vectors: [[u8; 16]; 8],
}

impl Arguments {
    fn of(cpu: &Cpu) -> Self {
        Self { general: cpu.general, vectors: std::array::from_fn(|at| cpu.legacy.xmm[at]) }
    }
}

/// What an expression sees: the present, but with the arguments of a call that is over.
struct ExpressionView<'a> {
    machine: &'a Machine,
    arguments: Option<&'a Arguments>,
    results: &'a [TargetRegister],
}

impl Target for ExpressionView<'_> {
    fn read(&self, address: Address, buffer: &mut [u8]) -> bool {
        Target::read(self.machine, address, buffer)
    }

    fn register(&self, register: TargetRegister) -> Option<u128> {
        let past = self.arguments.filter(|_| !self.results.contains(&register));
        let past = past.and_then(|past| match register {
            TargetRegister::General(at) => {
                past.general.get(usize::from(at)).copied().map(u128::from)
            }
            TargetRegister::Xmm(at) => {
                past.vectors.get(usize::from(at)).copied().map(u128::from_le_bytes)
            }
            _ => None,
        });
        past.or_else(|| self.machine.register(register))
    }
}

impl MonitorObserver {
    pub fn obey(
        &mut self,
        order: MonitorRequest,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<MonitorFindings, Failure> {
        match order {
            MonitorRequest::Begin(shapes) => {
                let slicers = shapes.into_iter().map(|shape| {
                    (
                        Slicer::new(shape.automaton, shape.parameters, shape.event_domains),
                        shape.parameters,
                    )
                });
                *self = Self { slicers: slicers.collect(), ..Self::default() };
                self.look_at_code(machine);
            }
            MonitorRequest::Place(plan) => self.place(plan, machine),
            MonitorRequest::Run(limit) => self.run(limit, machine, outside)?,
        }
        Ok(MonitorFindings { reached: machine.engine.tick(), ..std::mem::take(&mut self.findings) })
    }

    fn place(&mut self, plan: PlacedSites, machine: &mut Machine) {
        let mut by_address: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut by_syscall: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut watches = Vec::new();
        for site in plan.sites.into_iter().map(Rc::new) {
            match site.cause {
                SiteTrigger::Instruction(at)
                | SiteTrigger::Call(at)
                | SiteTrigger::Return(at)
                | SiteTrigger::Throw(at, _) => by_address.entry(at).or_default().push(site),
                SiteTrigger::Syscall(number) => by_syscall.entry(number).or_default().push(site),
                SiteTrigger::Read(span) | SiteTrigger::Write(span) => watches.push((span, site)),
            }
        }
        self.by_address = by_address.into_iter().map(|(at, sites)| (at, sites.into())).collect();
        self.by_syscall = by_syscall.into_iter().map(|(at, sites)| (at, sites.into())).collect();
        let reads = watches.iter().any(|(_, site)| matches!(site.cause, SiteTrigger::Read(_)));
        machine.engine.set_watched(watches.iter().map(|(span, _)| *span).collect(), reads);
        (self.watches, self.loader) = (watches.into(), plan.loader);
        self.set_probes(machine);
    }

    fn set_probes(&self, machine: &mut Machine) {
        machine.engine.set_probes(self.by_address.keys().chain(&self.return_addresses).copied());
    }

    fn run(
        &mut self,
        limit: Tick,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        while self.findings.matches.len() < BATCH && self.findings.new_code.is_none() {
            match machine.run(limit)? {
                Pause::Probe => self.at_probe(machine, outside)?,
                Pause::Event => self.through_event(machine, outside)?,
                Pause::Limit | Pause::End => {
                    self.findings.is_done = true;
                    break;
                }
            }
        }
        Ok(())
    }

    fn at_probe(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        let here = machine.position();
        if self.last_probe.replace(here) == Some(here) {
            return Ok(());
        }
        if self.return_addresses.contains(&here.pc) {
            self.close_calls(machine);
        }
        for site in self.by_address.get(&here.pc).cloned().iter().flat_map(|sites| sites.iter()) {
            if let SiteTrigger::Instruction(_) = site.cause {
                self.happen(site, machine, here, None, None);
                continue;
            }
            let Ok(caller) = memory::read_word(machine.cpu.stack_pointer()).map(Address) else {
                continue;
            };
            match &site.cause {
                _ if site.not_from.iter().any(|code| code.contains(caller - 1)) => {}
                SiteTrigger::Return(_) => self.open_call(site, caller, machine),
                SiteTrigger::Throw(_, wanted) if !is_throwing(machine, wanted) => {}
                _ => self.happen(site, machine, here, Some(caller), None),
            }
        }
        // With an event here, the instruction faults.
        if self.watches.is_empty() || self.is_in_loader(here) || machine.event_here().is_some() {
            return Ok(());
        }
        let (accesses, watches) = (machine.engine.accesses(&machine.cpu), self.watches.clone());
        let touched = |writes: bool| {
            let accesses =
                accesses.iter().filter(move |it| if writes { it.writes } else { it.reads });
            watches.iter().filter(move |(span, site)| {
                matches!(site.cause, SiteTrigger::Write(_)) == writes
                    && accesses.clone().any(|access| access.span.overlaps(*span))
            })
        };
        touched(false).for_each(|(_, site)| self.happen(site, machine, here, None, None));
        if touched(true).next().is_some() {
            machine.step(outside)?;
            touched(true).for_each(|(_, site)| self.happen(site, machine, here, None, None));
        }
        Ok(())
    }

    fn is_in_loader(&self, position: Position) -> bool {
        self.loader.is_some_and(|code| code.contains(position.pc))
    }

    fn open_call(
        &mut self,
        site: &Rc<MonitorSite>,
        return_address: Address,
        machine: &mut Machine,
    ) {
        let calls = self.open_calls.entry(machine.cpu.stack_pointer()).or_default();
        // The others either led here by tail calls, or were left by a throw or a `longjmp`.
        calls.retain(|call| call.return_address == return_address && call.site.id != site.id);
        calls.push(OpenCall {
            site: site.clone(),
            return_address,
            arguments: Arguments::of(&machine.cpu),
        });
        if self.return_addresses.insert(return_address) {
            self.set_probes(machine);
        }
    }

    fn close_calls(&mut self, machine: &Machine) {
        let (here, slot) = (machine.position(), machine.cpu.stack_pointer() - WORD);
        let Some(calls) = self.open_calls.remove(&slot) else { return };
        // A handler that jumps here has made calls of its own, which overwrote the slot.
        let has_returned = memory::read_word(slot).is_ok_and(|word| word == here.pc.0);
        for call in calls.iter().rev().filter(|call| has_returned && call.return_address == here.pc)
        {
            self.happen(&call.site, machine, here, Some(here.pc), Some(&call.arguments));
        }
    }

    fn through_event(
        &mut self,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        let here = machine.position();
        let (number, has_begun) = match machine.event_here().map(|event| event.kind) {
            Some(EventKind::Syscall { number, .. }) => (i64::from(number), false),
            Some(EventKind::Exec { number, .. }) => (i64::from(number), true),
            kind => {
                machine.step(outside)?;
                if kind == Some(EventKind::Start) {
                    self.look_at_code(machine);
                }
                return Ok(());
            }
        };
        let maps = [libc::SYS_mmap, libc::SYS_munmap, libc::SYS_mprotect, libc::SYS_mremap]
            .contains(&number);
        // An `execve` that fails has two events, and one that succeeds only the first.
        let is_repeat = !has_begun && [libc::SYS_execve, libc::SYS_execveat].contains(&number);
        let sites = self.by_syscall.get(&(number as u32)).filter(|_| !is_repeat).cloned();
        let mut arguments = Arguments::of(&machine.cpu);
        arguments.general[reg::RCX] = arguments.general[reg::R10];
        let (watches, counts_writes) = (self.watches.clone(), !maps && !self.is_in_loader(here));
        let written = watches
            .iter()
            .filter(|(_, site)| counts_writes && matches!(site.cause, SiteTrigger::Write(_)));
        let before: Vec<_> =
            written.map(|(span, site)| (*span, site, machine.read(*span))).collect();

        machine.step(outside)?;

        for site in sites.iter().flat_map(|sites| sites.iter()) {
            self.happen(site, machine, here, None, Some(&arguments));
        }
        for (_, site, _) in before.iter().filter(|(span, _, bytes)| machine.read(*span) != *bytes) {
            self.happen(site, machine, here, None, None);
        }
        if maps {
            self.look_at_code(machine);
        }
        Ok(())
    }

    fn look_at_code(&mut self, machine: &Machine) {
        let code = machine.engine.space.mappings.iter().filter(|(_, mapping)| {
            mapping.protection.executable() && matches!(mapping.backing, Backing::File { .. })
        });
        let code: Vec<_> = code.collect();
        if code != self.code {
            self.code = code.clone();
            self.findings.new_code = Some(code);
        }
    }

    fn happen(
        &mut self,
        site: &MonitorSite,
        machine: &Machine,
        position: Position,
        caller: Option<Address>,
        arguments: Option<&Arguments>,
    ) {
        let (slicer, parameters) = &mut self.slicers[site.monitor];
        let evaluate = |compiled: &CompiledExpression| {
            compiled.bytecode.evaluate(&ExpressionView {
                machine,
                arguments,
                results: &compiled.results,
            })
        };
        let bind = || -> Result<_, NoValue> {
            if site.condition.as_ref().map(evaluate).transpose()? == Some(0) {
                return Ok(None);
            }
            let mut binding = vec![None; *parameters];
            for (parameter, compiled) in &site.bindings {
                binding[*parameter] = Some(evaluate(compiled)?);
            }
            Ok(Some(binding))
        };
        match bind() {
            Ok(None) => {}
            Ok(Some(binding)) => {
                let happening =
                    MonitorEvent { site: site.id, position, thread: machine.thread, caller };
                let found = slicer.observe(site.label, &binding.into(), &happening);
                self.findings.matches.extend(found.into_iter().map(|found| ObservedEvent {
                    binding: found.binding.to_vec(),
                    events: found.events,
                    omitted: found.omitted,
                }));
            }
            Err(fault) => match self.findings.skipped.iter_mut().find(|it| it.site == site.id) {
                Some(skipped) => skipped.count += 1,
                None => self.findings.skipped.push(Skipped {
                    site: site.id,
                    first: position,
                    fault,
                    count: 1,
                }),
            },
        }
    }
}

/// At `__cxa_throw`, whose second argument is a `type_info`: a vtable pointer and a mangled name.
fn is_throwing(machine: &Machine, wanted: &str) -> bool {
    let name = || {
        let text = memory::read_word(Address(machine.cpu.general[reg::RSI]) + WORD).ok()?;
        let bytes = machine.read(Span::new(Address(text), LONGEST_TYPE_NAME));
        let mangled = std::ffi::CStr::from_bytes_until_nul(&bytes).ok()?.to_str().ok()?;
        // gcc marks the types that are local to a file.
        demangle(&format!("_ZTS{}", mangled.trim_start_matches('*')))
    };
    name().is_some_and(|name| {
        name.strip_suffix(wanted).is_some_and(|head| head.ends_with("::") || head.ends_with("for "))
    })
}
