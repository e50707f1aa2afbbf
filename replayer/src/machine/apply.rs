//! Lets a recorded event happen.

use ttd_engine::{Stop, memory, reg, signal_frame};
use ttd_trace_format::{
    Effect, Event, EventKind, OutputBytes, Register, SignalCause, Span, output_digest,
};

use super::{Amendment, Failure, Machine, Outside, Thread, executes};

impl Machine {
    pub(super) fn apply(
        &mut self,
        event: &Event,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        self.reach(event)?;
        if executes(event) {
            self.engine.note_executed(event.pc);
        }
        if event.thread != self.thread {
            return Err(self
                .diverged(format!("thread {} is running, and not {}", self.thread, event.thread)));
        }
        if event.registers != self.cpu.digest() {
            self.differs(self.registers_at_event())?;
        }
        self.cpu.set(Register::FLAGS, self.cpu.flags & !0xffff | u64::from(event.flags));
        self.begin_event(event)?;
        if let Some(items) = self.script.items() {
            let mut reader = items.reader();
            while let Some(effect) = reader.next_effect()? {
                self.take_effect(&effect, outside)?;
            }
        }
        if self.cpu.pc != event.resume {
            return Err(
                self.diverged(format!("it goes on from here, and not from {}", event.resume))
            );
        }
        let checksum = event.memory.filter(|_| self.amending.is_none());
        if checksum.is_some_and(|sum| sum != self.scanner.checksum(&self.engine.space.mappings).0) {
            self.cpu.pc = event.pc;
            return Err(self.diverged("the memory differs from the recorded checksum"));
        }
        self.engine.count_event();
        self.script.next_event()?;
        self.settle()
    }

    /// Does what an event's kind does, before its effects.
    #[inline]
    pub(super) fn begin_event(&mut self, event: &Event) -> Result<(), Failure> {
        match event.kind {
            EventKind::Syscall { result, .. } => self.cpu.finish_syscall(result),
            EventKind::Signal { cause: SignalCause::Trap { next }, .. } => self.cpu.pc = next,
            EventKind::Start | EventKind::Input(_) => self.cpu.pc = event.resume,
            EventKind::Switch { to, waiting_in } => self.switch(to, waiting_in)?,
            _ => {}
        }
        Ok(())
    }

    /// Does the part of the instruction at an event that ran before the event.
    fn reach(&mut self, event: &Event) -> Result<(), Failure> {
        if let Some(left) = event.repeats_left {
            let count = &mut self.cpu.general[reg::RCX];
            *count = count.wrapping_sub(left);
            let stop = if *count == 0 { Stop::Stepped } else { self.engine.step(&mut self.cpu) };
            (self.cpu.general[reg::RCX], self.cpu.pc) = (left, event.pc);
            return (stop == Stop::Stepped)
                .then_some(())
                .ok_or_else(|| self.diverged("a repeated instruction faulted too soon"));
        }
        // A bus error comes of a file's length, which is not replayed, and an instruction that was
        // illegal may be legal here. Any other fault must happen again, for it may have changed
        // some state: the exception flags, or part of a gather.
        if let EventKind::Signal { cause: SignalCause::Fault, number, .. } = event.kind
            && ![libc::SIGBUS, libc::SIGILL].contains(&number.into())
            && matches!(self.engine.step(&mut self.cpu), Stop::Stepped)
        {
            self.cpu.pc = event.pc;
            return Err(self.diverged("the instruction did not fault, as the recorded one did"));
        }
        Ok(())
    }

    fn switch(
        &mut self,
        to: ttd_trace_format::ThreadId,
        waiting_in: Option<u32>,
    ) -> Result<(), Failure> {
        let next = self.threads.get_mut(&to).filter(|_| to != self.thread);
        let next = next.ok_or_else(|| {
            Failure::Damaged(format!("it switches to thread {to}, which does not exist"))
        })?;
        next.waiting_in = None;
        std::mem::swap(&mut next.cpu, &mut self.cpu);
        let Some(mut next) = self.threads.remove(&to) else { return Ok(()) };
        if let Some(mut last) = self.threads.remove(&self.thread).filter(|last| !last.gone) {
            std::mem::swap(&mut last.cpu, &mut next.cpu);
            self.threads.insert(self.thread, Thread { waiting_in, ..last });
        }
        self.threads.insert(to, next);
        self.thread = to;
        Ok(())
    }

    #[inline]
    pub(super) fn take_effect(
        &mut self,
        effect: &Effect<'_>,
        outside: &mut dyn Outside,
    ) -> Result<(), Failure> {
        match *effect {
            Effect::Write { address, bytes } => self.write(address, bytes)?,
            Effect::Map { .. }
            | Effect::Unmap { .. }
            | Effect::Protect { .. }
            | Effect::Move { .. }
            | Effect::Discard { .. } => {
                self.change_layout(effect, outside)?;
                self.edit_mapped(effect)?;
            }
            Effect::SetRegister { register, value } => self.cpu.set(register, value),
            Effect::SetX87 { status, tags, top } => self.cpu.legacy.set_x87(status, tags, top),
            Effect::Spawn { thread, process, stack, fs_base } => {
                self.threads.insert(thread, Thread::new(self.cpu.spawned(stack, fs_base), process));
            }
            Effect::Gone { thread } if thread == self.thread => {
                self.threads.entry(thread).and_modify(|running| running.gone = true);
            }
            Effect::Gone { thread } => _ = self.threads.remove(&thread),
            Effect::EnterHandler(frame) => {
                let extent = signal_frame::extent(&mut self.cpu, frame.stack_top);
                self.before_write(extent);
                self.engine.note_write(extent);
                if signal_frame::enter(&mut self.cpu, &frame).is_err() {
                    return Err(self.diverged("a signal frame does not fit on the stack"));
                }
            }
            Effect::LeaveHandler => {
                if signal_frame::leave(&mut self.cpu).is_err() {
                    return Err(self.diverged("a signal frame cannot be read"));
                }
            }
            Effect::Output { stream, order, bytes: OutputBytes::Stored(bytes) } => {
                outside.output(order, stream, bytes)?
            }
            Effect::Output { stream, order, bytes: OutputBytes::Memory { span, digest } } => {
                let bytes = self.read(span);
                let (tick, found) = (self.engine.tick(), output_digest(&bytes));
                if found != digest {
                    self.differs(Amendment::Output { tick, start: span.start, digest: found })?;
                }
                outside.output(order, stream, &bytes)?;
            }
            Effect::Fork { .. }
            | Effect::Reads { .. }
            | Effect::Argument { .. }
            | Effect::Random { .. } => {}
        }
        Ok(())
    }

    /// As much of `span` as the guest can read, from its start.
    pub fn read(&self, span: Span) -> Vec<u8> {
        let mut bytes = Vec::new();
        let mapped = self
            .engine
            .space
            .mappings
            .gaps(span)
            .first()
            .map_or(span, |gap| Span::between(span.start, gap.start));
        memory::read_prefix(mapped, &mut bytes);
        bytes
    }
}
