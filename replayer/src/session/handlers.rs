//! Sees through signal handlers that only report a crash.
//!
//! Such a handler ends the process itself, or hangs, or returns so that the signal comes again.
//! The events tell when a handler was entered and when it returned. One that was left by `longjmp`
//! makes no event, so only the stack tells whether a handler is still running.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use ttd_engine::{reg, signal_frame};
use ttd_trace_format::{Address, Effect, Ending, Event, EventKind, SignalCause, Span, ThreadId};

use super::error::Result;
use super::{Session, ThreadView};

const CRASHES: [i32; 7] = [
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGABRT,
];
/// For each thread. More than this many were left by `longjmp`, and the oldest are forgotten.
const MOST_UNRETURNED: usize = 64;
/// A handler lies within this many calls of the top of a stack, and within this many bytes.
const DEEPEST_HANDLER: (usize, u64) = (4096, 1 << 20);

/// A signal that reached a thread.
#[derive(Clone, Copy)]
pub struct SignalDelivery {
    pub event: Event,
    pub number: u8,
    pub code: i32,
    pub address: Address,
    pub cause: SignalCause,
}

impl SignalDelivery {
    pub fn of(event: &Event) -> Option<Self> {
        let EventKind::Signal { number, code, address, cause, .. } = event.kind else {
            return None;
        };
        Some(Self { event: *event, number, code, address, cause })
    }

    fn is_crash(&self) -> bool {
        CRASHES.contains(&self.number.into())
    }

    /// By `raise` or `kill`, and not by the kernel or a timer.
    fn is_raised(&self) -> bool {
        self.cause == SignalCause::Sent && [libc::SI_USER, libc::SI_TKILL].contains(&self.code)
    }

    fn repeats(&self, earlier: &Self) -> bool {
        let fault = |it: &Self| (it.cause, it.number, it.event.pc, it.address);
        self.cause == SignalCause::Fault && fault(self) == fault(earlier)
    }
}

/// One run of a handler.
#[derive(Clone)]
struct Handling {
    signal: SignalDelivery,
    /// The same fault as it first came, if the handler has returned without mending it.
    first: SignalDelivery,
    handler: Address,
    restorer: Address,
    stack_top: Address,
    alternate_stack: Range<Address>,
}

/// What an image's events say of its handlers.
#[derive(Default)]
pub struct Handlers {
    /// Oldest first.
    unreturned: FxHashMap<ThreadId, Vec<Handling>>,
    /// The thread has had no event since, and was sent back to that address.
    just_returned: FxHashMap<ThreadId, (Handling, Address)>,
    /// After these the program has gone on, as it does after a garbage collector's barrier.
    mending: FxHashSet<Address>,
    last_fault: Option<Handling>,
    /// An earlier signal that the fatal one only repeats.
    repeated: Option<SignalDelivery>,
}

impl Handlers {
    pub fn note(&mut self, event: &Event, effects: &[Effect<'_>]) {
        if let EventKind::Switch { .. } | EventKind::MemoryChanged | EventKind::Halt = event.kind {
            return;
        }
        let (signal, returned) =
            (SignalDelivery::of(event), self.just_returned.remove(&event.thread));
        let frame = effects.iter().find_map(|effect| match effect {
            Effect::EnterHandler(frame) => Some(frame),
            _ => None,
        });
        let first = returned.and_then(|(earlier, resume)| {
            // A signal that a handler raises while it is blocked comes as the handler returns.
            let was_pending = |signal: &SignalDelivery| {
                (signal.is_raised() && frame.is_none() && event.pc == resume)
                    && (earlier.signal.is_crash() || earlier.signal.number == signal.number)
            };
            let goes_on = signal.is_some_and(|it| it.repeats(&earlier.signal) || was_pending(&it));
            self.mending.extend((!goes_on).then_some(earlier.handler));
            goes_on.then_some(earlier.first)
        });
        match (signal, frame) {
            (Some(signal), Some(frame)) => {
                let [start, _, size] = frame.alternate_stack;
                self.enter(Handling {
                    signal,
                    first: first.unwrap_or(signal),
                    handler: frame.handler,
                    restorer: frame.restorer,
                    stack_top: frame.stack_top,
                    alternate_stack: Address(start)..Address(start.saturating_add(size)),
                });
            }
            (Some(fatal), None) => self.repeated = first.or(self.fault_raised_again(&fatal)),
            (None, _) if effects.contains(&Effect::LeaveHandler) => self.leave(event),
            (None, _) => {}
        }
    }

    /// Whether the handler of a crash has been entered and has not returned.
    pub fn may_be_in_crash(&self) -> bool {
        self.unreturned.values().flatten().any(|handling| handling.signal.is_crash())
    }

    fn enter(&mut self, handling: Handling) {
        if handling.signal.cause != SignalCause::Sent {
            self.last_fault = Some(handling.clone());
        }
        let unreturned = self.unreturned.entry(handling.signal.event.thread).or_default();
        unreturned.retain(|earlier| earlier.stack_top != handling.stack_top);
        if unreturned.len() == MOST_UNRETURNED {
            unreturned.remove(0);
        }
        unreturned.push(handling);
    }

    fn leave(&mut self, event: &Event) {
        let Some(unreturned) = self.unreturned.get_mut(&event.thread) else { return };
        // A handler may change where the thread goes on.
        let index = unreturned.iter().rposition(|it| it.signal.event.pc == event.resume);
        let index = index.unwrap_or(unreturned.len().saturating_sub(1));
        if let Some(handling) = unreturned.drain(index..).next() {
            self.just_returned.insert(event.thread, (handling, event.resume));
        }
    }

    /// Another thread may raise it, or code that the handler jumped to.
    fn fault_raised_again(&self, fatal: &SignalDelivery) -> Option<SignalDelivery> {
        let fault = self.last_fault.as_ref().filter(|it| !self.mending.contains(&it.handler))?;
        (fatal.is_raised() && fatal.number == fault.signal.number).then_some(fault.first)
    }
}

impl Handling {
    fn is_running(&self, view: &ThreadView<'_>, session: &Session) -> Result<bool> {
        let mut frame = None;
        for start in signal_frame::starts(self.stack_top) {
            let bytes = session.snapshot().read(Span::new(start, signal_frame::FRAME_LENGTH))?;
            let is_intact = bytes.starts_with(&self.restorer.0.to_le_bytes())
                && bytes.get(signal_frame::INFO_OFFSET) == Some(&self.signal.number);
            frame = frame.or(is_intact.then_some(start));
        }
        let Some(frame) = frame else { return Ok(false) };
        let pointer = Address(view.registers().general[reg::RSP]);
        let mut below = pointer;
        for call in view.program().calls(view).take(DEEPEST_HANDLER.0) {
            let Some(above) = call.cfa else { break };
            if (below..above).contains(&frame) {
                // Otherwise it is only left over, in another function's uninitialised variables.
                return Ok(above == frame + 8);
            }
            below = above;
        }
        let lowest = match self.alternate_stack.contains(&frame) {
            true => self.alternate_stack.start,
            false => Address(frame.0.saturating_sub(DEEPEST_HANDLER.1)),
        };
        Ok((lowest..=frame + 8).contains(&pointer))
    }
}

impl Session {
    /// The first signal whose handler led to the end, where the cursor must be.
    pub(super) fn reported_signal(&self, ending: Ending) -> Result<Option<SignalDelivery>> {
        let handlers = &self.replay.image_index.handlers;
        let fatal = self.last_event().and_then(SignalDelivery::of);
        let ended_itself = matches!(ending, Ending::Exited(_) | Ending::Executed)
            || fatal.is_some_and(|it| it.is_crash() || it.code == libc::SI_TKILL);
        let mut reported = Vec::from_iter(handlers.repeated);
        for (&thread, unreturned) in &handlers.unreturned {
            let Ok(view) = self.cursor.thread(thread) else { continue };
            let is_ender = ended_itself && thread == self.cursor.running();
            for handling in unreturned {
                let may_report = match handling.signal.is_crash() {
                    true => is_ender || !handlers.mending.contains(&handling.handler),
                    false => ending == Ending::Signalled(handling.signal.number),
                };
                if may_report && handling.is_running(&view, self)? {
                    reported.push(handling.first);
                }
            }
        }
        // A handler that returns and mends nothing makes the same fault for ever.
        let returned = handlers.just_returned.values().map(|(handling, _)| handling);
        let looping = returned.filter(|it| !ended_itself && it.first.event != it.signal.event);
        reported.extend(looping.map(|it| it.first));
        Ok(reported.into_iter().min_by_key(|signal| signal.event.tick))
    }
}
