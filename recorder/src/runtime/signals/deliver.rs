//! Does to the guest what the kernel does when it delivers a signal, and when a handler returns.

use std::sync::atomic::Ordering::Relaxed;

use ttd_engine::host::{self, Errno};
use ttd_engine::{Access, GuestFault, signal_frame};
use ttd_trace_format::{Address, Effect, Ending, EventKind, HandlerFrame, SignalCause, Span};
use ttd_without_baton::signals::send_to_self;
use ttd_without_baton::{RESTART, work};

use super::{Action, FAULTS, HARMLESS, Info, STOPPING, UNSTOPPABLE, bit, number_of};
use crate::runtime::Task;
use crate::runtime::syscall::Call;

const RED_ZONE: u64 = 128;

impl Task {
    #[inline]
    pub(in crate::runtime) fn has_signals(&self) -> bool {
        self.thread_slot.has_caught()
            || self.signals.held.iter().any(|info| self.signals.mask & bit(number_of(info)) == 0)
    }

    pub(in crate::runtime) fn apply_signal_mask(&self) {
        host::set_signal_mask(self.signals.mask & !FAULTS);
    }

    /// Holds off signals until [`Self::apply_signal_mask`], for a call that must not be made with
    /// one caught and not delivered.
    pub(in crate::runtime) fn hold_off_signals(&self) -> Result<(), Errno> {
        host::set_signal_mask(!FAULTS);
        if self.thread_slot.has_caught() { Err(RESTART) } else { Ok(()) }
    }

    pub(in crate::runtime) fn deliver_signals(&mut self) {
        if self.rt.journal.shared_state.halt.load(Relaxed) {
            self.halt(Ending::Stopped);
        }
        self.signals.held.extend(self.thread_slot.take_caught());
        loop {
            let mask = self.signals.temporary_mask.unwrap_or(self.signals.mask);
            let Some(index) =
                self.signals.held.iter().position(|info| mask & bit(number_of(info)) == 0)
            else {
                break;
            };
            let info = self.signals.held.remove(index);
            self.deliver(&info, SignalCause::Sent);
        }
        self.signals.temporary_mask = None;
        self.apply_signal_mask();
        self.stop_if_signalfd_misses_signal();
    }

    /// Delivers a signal that the guest's own instruction caused. It cannot be blocked or ignored.
    pub(in crate::runtime) fn raise(&mut self, fault: GuestFault, cause: SignalCause) {
        let GuestFault { signal, code, address, trap_number, error_code } = fault;
        const PAGE_FAULT: u64 = 14;
        let last_page_fault =
            if trap_number == PAGE_FAULT { address } else { self.signals.last_fault.2 };
        self.signals.last_fault = (trap_number, error_code, last_page_fault);
        if self.signals.mask & bit(signal) != 0
            || self.dispositions.borrow().get(signal).is_ignored()
        {
            self.dispositions.borrow_mut().set(signal, Action::default());
        }
        let mut info = [0; 128];
        info[..4].copy_from_slice(&signal.to_le_bytes());
        info[8..12].copy_from_slice(&code.to_le_bytes());
        info[16..24].copy_from_slice(&address.0.to_le_bytes());
        // One caught already is delivered next, if the handler's mask allows.
        let _ = self.hold_off_signals();
        self.deliver(&info, cause);
        if !self.thread_slot.has_caught() {
            self.apply_signal_mask();
        }
    }

    fn deliver(&mut self, info: &Info, cause: SignalCause) {
        let signal = number_of(info);
        let action = self.dispositions.borrow().get(signal);
        if action.is_handled() {
            return self.enter_handler(info, cause, action);
        }
        if action.is_ignored() || bit(signal) & HARMLESS != 0 {
            // Another thread changed the disposition after this was caught.
            if !action.is_ignored() && bit(signal) & STOPPING != 0 {
                send_to_self(signal);
            }
            return;
        }
        self.prepare_to_end(Ending::Signalled(signal as u8));
        let before = self.moment();
        self.pass_trap(cause);
        self.commit(before, self.signal_event(info, cause));
        self.end_process(work::die_of(signal))
    }

    /// For a signal that the process sends itself. If it is fatal, the kernel would end every thread
    /// at once, but here another thread might catch it too late. So this one takes it.
    pub(in crate::runtime) fn takes_fatal_signal(&self, signal: i32) -> bool {
        let is_fatal = (1..=64).contains(&signal)
            && bit(signal) & (HARMLESS | UNSTOPPABLE | self.signals.mask) == 0
            && self.dispositions.borrow().get(signal).handler == libc::SIG_DFL as u64;
        if is_fatal {
            send_to_self(signal);
        }
        is_fatal
    }

    fn pass_trap(&mut self, cause: SignalCause) {
        if let SignalCause::Trap { next } = cause {
            self.cpu.pc = next;
        }
    }

    fn signal_event(&self, info: &Info, cause: SignalCause) -> EventKind {
        let code = i32::from_le_bytes(info.as_chunks().0[2]);
        let has_address = code > 0 && bit(number_of(info)) & FAULTS != 0;
        let address =
            Address(if has_address { u64::from_le_bytes(info.as_chunks().0[2]) } else { 0 });
        EventKind::Signal {
            sequence: self.rt.journal.next_sequence(),
            number: info[0],
            code,
            address,
            cause,
        }
    }

    fn enter_handler(&mut self, info: &Info, cause: SignalCause, action: Action) {
        let signal = number_of(info);
        let pointer = self.cpu.stack_pointer();
        let on_alternate = self.is_on_alternate_stack(pointer);
        let switches =
            self.signals.alternate.filter(|_| action.has(libc::SA_ONSTACK) && !on_alternate);
        let stack_top = switches.map_or(pointer - RED_ZONE, |stack| stack.span.end());
        let extent = signal_frame::extent(&mut self.cpu, stack_top);
        self.open_now(extent);
        let bounds = self.signals.alternate.filter(|_| switches.is_some() || on_alternate);
        if extent.is_empty()
            || !self.is_writable(extent)
            || bounds.is_some_and(|stack| extent.start <= stack.span.start)
        {
            // The fault itself, if it was one, is reported when no frame can be.
            if signal == libc::SIGSEGV {
                self.dispositions.borrow_mut().set(signal, Action::default());
                return self.deliver(info, cause);
            }
            return self.raise(GuestFault::GENERAL_PROTECTION, cause);
        }
        let (trap_number, error_code, fault_address) = self.signals.last_fault;
        let frame = HandlerFrame {
            handler: Address(action.handler),
            restorer: Address(action.restorer),
            stack_top,
            info,
            saved_mask: self.signals.mask,
            alternate_stack: self.describe_alternate_stack(pointer),
            trap_number,
            error_code,
            fault_address,
        };
        let entered =
            self.with_window(&[Access { span: extent, reads: false, writes: true }], |task| {
                let before = task.moment();
                task.pass_trap(cause);
                signal_frame::enter(&mut task.cpu, &frame).map(|()| before)
            });
        let Ok(Ok(before)) = entered else {
            self.give_up("a signal frame in a file that was cut short")
        };
        self.effect(Effect::EnterHandler(frame));
        self.commit(before, self.signal_event(info, cause));

        let itself = if action.has(libc::SA_NODEFER) { 0 } else { bit(signal) };
        let mask = self.signals.temporary_mask.take().unwrap_or(self.signals.mask);
        self.signals.mask = (mask | action.mask | itself) & !UNSTOPPABLE;
        self.signals.alternate.take_if(|stack| stack.disarms);
        if action.has(libc::SA_RESETHAND) {
            self.dispositions
                .borrow_mut()
                .set(signal, Action { handler: libc::SIG_DFL as u64, ..action });
        }
    }

    pub(in crate::runtime) fn return_from_handler(&mut self, call: &Call) {
        const LONGEST_FRAME: u64 = 4096;
        if self.hold_off_signals().is_err() {
            return;
        }
        let pointer = self.cpu.stack_pointer();
        let frame = Access { span: Span::new(pointer, LONGEST_FRAME), reads: true, writes: false };
        let Ok(Ok(restored)) =
            self.with_window(&[frame], |task| signal_frame::leave(&mut task.cpu))
        else {
            return self.raise(GuestFault::GENERAL_PROTECTION, SignalCause::Sent);
        };
        self.signals.mask = restored.mask & !UNSTOPPABLE;
        let _ = self.set_alternate_stack(restored.alternate_stack, self.cpu.stack_pointer());
        self.effect(Effect::LeaveHandler);
        self.commit(call.before, call.event(self, self.cpu.general[ttd_engine::reg::RAX] as i64));
        self.apply_signal_mask();
    }
}
