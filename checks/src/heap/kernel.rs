//! What the kernel reads and writes for the program, and its other events.

use ttd_engine::{memory, reg};
use ttd_replayer::machine::{Change, Happening, Machine};
use ttd_syscalls::{Argument, Signature, Sysno};
use ttd_trace_format::{Address, EventKind, SignalCause, Span};

use super::error::{Actor, Use};
use super::operation::FLAGS;
use super::shadow::Shadow;
use super::{HeapChecker, ThreadShadow};
use crate::code_map::CodeOwner;
use crate::follow::{Call, Now};
use crate::routines::Routine;

const ARGUMENT_REGISTERS: [usize; 6] = [reg::RDI, reg::RSI, reg::RDX, reg::R10, reg::R8, reg::R9];
/// The kernel's limit on the parts of one transfer.
const MOST_PARTS: u64 = 1024;
const LONGEST_PATH: u64 = 4096;
/// A signal frame without AVX-512 is no longer.
const SIGNAL_FRAME: u64 = 1400;
const DEEPEST_HANDLERS: usize = 16;

impl HeapChecker {
    /// The parts of an array of `iovec`s: each pointer with its tag, and its length.
    fn parts_at(&mut self, array: u64, count: u64) -> Vec<((u64, u64), u64)> {
        let entries = (0..count.min(MOST_PARTS)).map(|index| array.wrapping_add(16 * index));
        let read = |entry: u64| {
            let [start, length] =
                [entry, entry.wrapping_add(8)].map(|it| memory::read_word(Address(it)).ok());
            Some(((start?, self.memory.load(entry, 8).tag), length?))
        };
        entries.map_while(read).collect()
    }

    /// Returns where it has made writes, which are those that begin at one of its pointers.
    fn check_system_call(
        &mut self,
        number: u32,
        arguments: [u64; 6],
        result: i64,
        changes: &[Change],
        actor: Actor<'_>,
    ) -> Vec<Address> {
        let Some(call) = Sysno::new(number as usize) else { return Vec::new() };
        let actor = Actor { name: call.name(), ..actor };
        let shadows = ARGUMENT_REGISTERS.map(|register| self.thread.lanes[register]);
        let signature = Signature::of(call, &arguments);
        let (mut pointers, mut moved) = (Vec::new(), result.max(0) as u64);
        for (index, kind) in signature.iter().flat_map(Signature::arguments).enumerate() {
            let (pointer, next) = (
                (arguments[index], shadows[index].tag),
                arguments.get(index + 1).copied().unwrap_or(0),
            );
            let sends = matches!(call, Sysno::write | Sysno::pwrite64 | Sysno::sendto);
            // Calls with optional arguments are given whatever is in the registers.
            let is_used = matches!(kind, Argument::Descriptor | Argument::Path)
                || index < 3 && (sends || matches!(call, Sysno::read | Sysno::pread64))
                || call == Sysno::exit_group;
            if is_used && shadows[index].unwritten & 0xff != 0 {
                self.report_use(Use::Argument(index as u8 + 1), actor);
            }
            pointers.push(pointer);
            match kind {
                Argument::In if sends && index == 1 => self.check_contents(pointer, moved, actor),
                Argument::Path => {
                    let mut path = Vec::new();
                    memory::read_prefix(Span::new(Address(pointer.0), LONGEST_PATH), &mut path);
                    let length = path.iter().position(|&byte| byte == 0).map_or(0, |zero| zero + 1);
                    self.check_contents(pointer, length as u64, actor);
                }
                Argument::Gather => {
                    for (part, length) in self.parts_at(pointer.0, next) {
                        self.check_contents(part, length.min(moved), actor);
                        moved -= length.min(moved);
                    }
                }
                Argument::Scatter => {
                    pointers.extend(self.parts_at(pointer.0, next).into_iter().map(|it| it.0))
                }
                _ => {}
            }
        }
        let mut written = Vec::new();
        for change in changes {
            if let Change::Write(span) = change
                && let Some(&pointer) = pointers.iter().find(|pointer| pointer.0 == span.start.0)
            {
                self.write_range(pointer, None, span.length, actor);
                written.push(span.start);
            }
        }
        written
    }

    /// The access that an instruction faulted on is in no transcript.
    fn check_fault(&mut self, machine: &mut Machine, actor: Actor<'_>) {
        let Ok(instruction) = machine.engine.instruction_at(machine.cpu.pc) else { return };
        let registers = [instruction.memory_base(), instruction.memory_index()];
        let [base, index] = registers.map(|it| {
            if it.is_gpr() { self.thread.lanes[it.full_register().number()] } else { Shadow::PLAIN }
        });
        if (base.unwritten | index.unwritten) & 0xff != 0 {
            self.report_use(Use::Address, actor);
        }
        let tag =
            base.tag.wrapping_add(index.tag.wrapping_mul(instruction.memory_index_scale().into()));
        if let [access] = machine.engine.accesses(&machine.cpu)[..] {
            self.check_range((access.span.start.0, tag), access.span.length, access.writes, actor);
        }
    }

    pub(super) fn meet_event(
        &mut self,
        happening: &Happening,
        open: Option<&Call<'_>>,
        machine: &mut Machine,
        now: &Now,
    ) {
        let (event, stack_pointer) = (&happening.event, machine.cpu.general[reg::RSP]);
        let actor =
            Actor { moment: now.at(event.pc), own_pc: now.own_pc, owner: now.owner, name: "" };
        self.thread.stack_pointer = stack_pointer;
        let mut checked = Vec::new();
        match event.kind {
            EventKind::Syscall { number, arguments, result, .. } if open.is_none() => {
                // Whoever makes the call, the data is the program's.
                let owner = if now.owner == CodeOwner::Loader {
                    now.owner
                } else {
                    CodeOwner::StandardLibrary
                };
                checked = self.check_system_call(
                    number,
                    arguments,
                    result,
                    &happening.changes,
                    Actor { owner, ..actor },
                );
            }
            EventKind::Signal { number, cause, .. }
                if [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGABRT]
                    .contains(&number.into()) =>
            {
                if let Some(error) = self.thread.doubtful_free.take() {
                    self.report(error);
                }
                if cause == SignalCause::Fault
                    && open.is_none()
                    && !happening.changes.iter().any(|it| matches!(it, Change::EnterHandler))
                {
                    self.check_fault(machine, actor);
                    self.report_smashed_stack(stack_pointer);
                }
            }
            _ => {}
        }
        let is_in_allocator =
            open.is_some_and(|call| matches!(call.routine, Routine::Allocator(_)));
        for change in &happening.changes {
            match *change {
                Change::Write(span) if checked.contains(&span.start) => {}
                Change::Write(span) => self.memory.forget(span.start.0, span.length),
                Change::Renew(_) | Change::Move { .. } if is_in_allocator => {}
                Change::Renew(span) => self.memory.forget(span.start.0, span.length),
                Change::Move { span, to } => self.memory.copy(to.0, span.start.0, span.length),
                Change::Register(register) => self.thread.lanes[..16]
                    .get_mut(usize::from(register.0))
                    .into_iter()
                    .for_each(|it| *it = Shadow::PLAIN),
                Change::Spawn(thread) => {
                    let mut child =
                        ThreadShadow { lanes: self.thread.lanes, ..ThreadShadow::default() };
                    child.lanes[reg::RAX] = Shadow::PLAIN;
                    self.other_threads.insert(thread, child);
                }
                Change::EnterHandler => {
                    let ThreadShadow { lanes, interrupted, .. } = &mut self.thread;
                    interrupted.push(std::mem::replace(lanes, ThreadShadow::default().lanes));
                    interrupted.drain(..interrupted.len().saturating_sub(DEEPEST_HANDLERS));
                }
                Change::LeaveHandler => {
                    self.thread.lanes =
                        self.thread.interrupted.pop().unwrap_or(ThreadShadow::default().lanes)
                }
            }
        }
        let is_return =
            happening.changes.iter().any(|change| matches!(change, Change::LeaveHandler));
        if matches!(event.kind, EventKind::Syscall { .. }) && !is_return {
            [reg::RAX, reg::RCX, reg::R11]
                .into_iter()
                .for_each(|register| self.thread.lanes[register] = Shadow::PLAIN);
        } else if matches!(event.kind, EventKind::Input(_)) {
            self.thread.lanes[..=usize::from(FLAGS)].iter_mut().for_each(|lane| lane.unwritten = 0);
        }
    }

    pub(super) fn pass_event(&mut self, happening: &Happening, machine: &Machine) {
        if machine.thread != happening.event.thread {
            let next = self.other_threads.remove(&machine.thread).unwrap_or_default();
            let last = std::mem::replace(&mut self.thread, next);
            self.other_threads.extend(
                machine
                    .threads
                    .contains_key(&happening.event.thread)
                    .then_some((happening.event.thread, last)),
            );
        } else if happening.changes.iter().any(|change| matches!(change, Change::EnterHandler)) {
            self.memory.forget(machine.cpu.general[reg::RSP], SIGNAL_FRAME);
        }
        self.thread.stack_pointer = machine.cpu.general[reg::RSP];
    }
}
