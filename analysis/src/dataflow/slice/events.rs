//! One event, undone. What the kernel wrote has no earlier history in the process: it is input.

use ttd_replayer::machine::{Change, Happening};
use ttd_replayer::session::Snapshot;
use ttd_trace_format::{EventKind, Position, Span};

use super::Dependence;
use super::demand::Demand;
use super::graph::LastAction;
use super::inputs::ArrivedBytes;
use super::thread::Interruption;
use super::walk::BackwardWalk;
use crate::dataflow::instructions::RegisterSlot;

impl BackwardWalk {
    pub(super) fn undo_event(&mut self, happening: &Happening, process: &Snapshot) {
        let Happening { event, fs_base, changes } = happening;
        self.switch_to(event.thread);
        self.now = Position { tick: event.tick, pc: event.pc, ..self.now };
        self.thread.fs_base = *fs_base;
        let mut spawned = Vec::new();
        for change in changes.iter().rev() {
            match *change {
                Change::Write(span) => self.undo_write(span, event.kind, process),
                Change::Renew(span) => _ = self.take_in(span, process),
                Change::Register(register) if register.0 < 16 => {
                    self.undo_result(RegisterSlot(register.0), process);
                }
                Change::Register(_) => {}
                Change::Move { span, to } => {
                    let mut moved = Vec::new();
                    self.memory.take(Span::new(to, span.length), |at, one| moved.push((at, one)));
                    for (offset, demand) in moved {
                        self.memory.add(Span::new(span.start + offset, 1), demand);
                    }
                }
                Change::Spawn(thread) => spawned.extend(self.others.remove(&thread)),
                Change::EnterHandler => self.undo_handler_entry(),
                Change::LeaveHandler => {
                    let thread = &mut self.thread;
                    let registers = thread.registers.take(u64::MAX);
                    let depth = thread.callers.len() + 1;
                    thread.interruptions.push(Interruption { registers, depth });
                }
            }
        }
        let by_kernel = RegisterSlot::RAX.bit() | RegisterSlot::RCX.bit() | RegisterSlot::R11.bit();
        if let EventKind::Syscall { .. } = event.kind {
            self.undo_result(RegisterSlot::RAX, process);
            self.thread.registers.take(by_kernel);
        }
        // A new thread has its creator's registers, and runs because it was created.
        for mut child in spawned {
            let outermost = child.top.pending.iter().map(|pending| pending.demand);
            let wanted = outermost.reduce(Demand::merge);
            let wanted = child.close_to(0).into_iter().chain(wanted).reduce(Demand::merge);
            self.thread.registers.put_back(child.registers.take(!by_kernel));
            wanted.into_iter().for_each(|demand| self.want_governor_at(event.pc, demand, process));
        }
        while let Some((_, span)) = self.outputs.pop_if(|(position, _)| *position >= self.now) {
            self.memory.add(span, Demand::default());
        }
        self.thread.next_pc = event.pc;
    }

    fn undo_handler_entry(&mut self) {
        let thread = &mut self.thread;
        thread.registers.take(
            RegisterSlot::RAX.bit()
                | RegisterSlot::RDX.bit()
                | RegisterSlot::RSI.bit()
                | RegisterSlot::RDI.bit(),
        );
        if let Some(Interruption { registers, depth }) = thread.interruptions.pop() {
            thread.close_to(depth);
            thread.registers.put_back(registers);
        }
    }

    /// Notes the wanted bytes of a span as input. Returns the closest demand, once it has joined.
    fn take_in(&mut self, span: Span, process: &Snapshot) -> Option<Demand> {
        let runs = ArrivedBytes::take(&mut self.memory, span, Some(self.now));
        let line = (!runs.is_empty()).then(|| self.line_at(self.now.pc, process))?;
        let mut closest: Option<Demand> = None;
        for mut arrival in runs {
            let action = LastAction::Store { span: arrival.span, is_on_stack: false };
            arrival.demand = self.graph.join(arrival.demand, line, &self.act(self.now.pc, action));
            closest = Some(closest.map_or(arrival.demand, |one| one.merge(arrival.demand)));
            self.arrivals.push(arrival);
        }
        closest
    }

    fn undo_write(&mut self, span: Span, kind: EventKind, process: &Snapshot) {
        let Some(demand) = self.take_in(span, process) else { return };
        if let EventKind::Syscall { arguments, .. } = kind {
            if arguments[1] == span.start.0 {
                self.thread.registers.add(
                    RegisterSlot::RSI,
                    0,
                    8,
                    demand.through(Dependence::Target),
                );
            }
            self.want_governor_at(self.now.pc, demand, process);
        }
    }

    fn undo_result(&mut self, slot: RegisterSlot, process: &Snapshot) {
        let bytes = self.thread.registers.take(slot.bit());
        if let Some(demand) = bytes.into_iter().map(|byte| byte.2).reduce(Demand::merge) {
            let line = self.line_at(self.now.pc, process);
            let act = self.act(self.now.pc, LastAction::Set(slot.part(0, 8)));
            let demand = self.graph.join(demand, line, &act);
            let span = Span::new(self.now.pc, 0);
            self.arrivals.push(ArrivedBytes { event: Some(self.now), span, demand });
            self.want_governor_at(self.now.pc, demand, process);
        }
    }
}
