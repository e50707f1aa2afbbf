//! What events do to input: the kernel overwrites some, is handed some, and threads take turns.

use syscalls::Sysno;
use ttd_analysis::dataflow::instructions::RegisterSlot;
use ttd_replayer::machine::{Change, Failure, Happening, Machine, Outside};
use ttd_trace_format::{Address, EventKind, Span};

use super::PathFollower;
use super::supplies::FollowedSyscall;
use crate::path::DecisionKind;
use crate::term::{Term, TermOperator};
use crate::x86::shadow::ShadowRegisters;

const ARGUMENTS: [RegisterSlot; 6] = [
    RegisterSlot::RDI,
    RegisterSlot::RSI,
    RegisterSlot::RDX,
    RegisterSlot(10),
    RegisterSlot(8),
    RegisterSlot(9),
];
const LONGEST_PATH: u64 = 4096;

impl PathFollower<'_> {
    pub(super) fn let_happen(
        &mut self,
        happening: &Happening,
        machine: &mut Machine,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        let Happening { event, changes, .. } = happening;
        let is_in_shortcut = self.shortcut.as_ref().is_some_and(|it| it.thread == self.thread);
        let mut delivery = Default::default();
        match event.kind {
            EventKind::Syscall { number, arguments, result, .. } => {
                if let Some(name) = Sysno::new(number as usize).filter(|_| !is_in_shortcut) {
                    let terms = ARGUMENTS.map(|slot| self.context(machine).part(slot, 0, 8));
                    let call = FollowedSyscall {
                        name,
                        tick: event.tick,
                        arguments,
                        terms,
                        result,
                        changes,
                    };
                    let echo = self.hand_over(&call, machine);
                    delivery = self.supplies.serve(&call, &mut self.it, machine);
                    delivery.result = delivery.result.or(echo);
                }
                [RegisterSlot::RAX, RegisterSlot::RCX, RegisterSlot::R11]
                    .into_iter()
                    .for_each(|it| self.it.registers.clear(it, 0, 8));
            }
            EventKind::Exec { .. } => {
                self.it.approximations.note("another program, which it executed")
            }
            _ => {}
        }
        machine.step(outside)?;
        for change in changes {
            match *change {
                Change::Write(span) => self.it.memory.clear(span),
                Change::Renew(span) => {
                    self.it.memory.clear(span);
                    self.code.retain(|address, _| !span.contains(*address));
                }
                Change::Move { span, to } => {
                    self.it.memory.relocate(span, to);
                    self.is_watching = false;
                }
                Change::Register(register) if register.0 < 16 => {
                    self.it.registers.clear(RegisterSlot(register.0), 0, 8)
                }
                Change::Register(_) => {}
                Change::Spawn(_) => self.it.approximations.note("the order in which threads ran"),
                Change::EnterHandler => {
                    self.interrupted.push((self.thread, std::mem::take(&mut self.it.registers)))
                }
                Change::LeaveHandler => {
                    let saved = self.interrupted.iter().rposition(|it| it.0 == self.thread);
                    self.it.registers = saved
                        .map_or_else(ShadowRegisters::default, |it| self.interrupted.remove(it).1);
                }
            }
        }
        if delivery.result.is_some() || !delivery.stores.is_empty() {
            self.stir();
        }
        delivery.stores.into_iter().for_each(|(address, term)| self.it.store(address, term));
        delivery
            .result
            .into_iter()
            .for_each(|term| self.it.set_register(RegisterSlot::RAX, 0, term));
        if machine.thread != self.thread {
            let resumed = self.other_threads.remove(&machine.thread).unwrap_or_default();
            self.other_threads
                .insert(self.thread, std::mem::replace(&mut self.it.registers, resumed));
            self.thread = machine.thread;
        }
        Ok(())
    }

    /// The kernel's answer is known only for the arguments that it got. Returns the result of a write
    /// whose length depends on the input.
    fn hand_over(&mut self, call: &FollowedSyscall<'_>, machine: &Machine) -> Option<Term> {
        let [first, second, third, ..] = call.arguments;
        match call.name {
            Sysno::write | Sysno::writev if matches!(first, 1 | 2) => {
                return (call.name == Sysno::write && call.result as u64 == third)
                    .then_some(call.terms[2]);
            }
            Sysno::exit | Sysno::exit_group => {
                let status = self.it.terms.extract(call.terms[0], 0, 8);
                self.it.decide(status, DecisionKind::Status);
                return None;
            }
            Sysno::lseek if self.supplies.is_supply(first) => return None,
            Sysno::fork | Sysno::vfork | Sysno::clone | Sysno::clone3 => {
                self.it.approximations.note("a child process or thread")
            }
            Sysno::write | Sysno::pwrite64 | Sysno::sendto => {
                if self.it.memory.has_input(Span::new(Address(second), third)) {
                    self.it.approximations.note("input that it wrote to a file or a pipe");
                }
            }
            Sysno::writev | Sysno::pwritev | Sysno::sendmsg => {
                self.it.approximations.note("what it wrote to a file or a pipe")
            }
            _ => self.hold_texts(call, machine),
        }
        call.terms
            .into_iter()
            .take(call.arity())
            .for_each(|it| self.it.decide(it, DecisionKind::Pin));
        None
    }

    /// Input that is the name of a file, or the like, stays as it is.
    fn hold_texts(&mut self, call: &FollowedSyscall<'_>, machine: &Machine) {
        for start in call.texts() {
            let (mut context, mut is_input) = (self.context(machine), false);
            for offset in 0..LONGEST_PATH {
                let Some(byte) = context.load_at(start + offset, 1) else { break };
                let value = context.it.terms.value(byte);
                is_input |= context.it.terms.fixed(byte).is_none();
                let is_same = context.it.terms.with(TermOperator::Equal, byte, value);
                context.it.decide(is_same, DecisionKind::Assumption);
                if value == 0 {
                    break;
                }
            }
            if is_input {
                self.it.approximations.note(format!("input that it gave to {}", call.name));
            }
        }
    }
}
