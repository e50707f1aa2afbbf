//! Signals. The kernel queues them and picks their thread, as it does natively: each thread's real
//! mask follows the guest's. The runtime catches one, holds off the rest, and delivers it at the
//! next tick by the guest's handlers and alternate stack, which the kernel never sees.

mod calls;
mod deliver;

use ttd_trace_format::{Address, Span};
use ttd_without_baton::signals::{FAULTS, Info, bit, set_of};
use ttd_without_baton::{Disposition, set_disposition};

const UNSTOPPABLE: u64 = set_of([libc::SIGKILL, libc::SIGSTOP]);
const STOPPING: u64 = set_of([libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU]);
/// By default these do not end a process.
const HARMLESS: u64 =
    STOPPING | set_of([libc::SIGCHLD, libc::SIGCONT, libc::SIGURG, libc::SIGWINCH]);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
struct Action {
    handler: u64,
    flags: u64,
    restorer: u64,
    mask: u64,
}

impl Action {
    fn has(&self, flag: i32) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    fn is_ignored(&self) -> bool {
        self.handler == libc::SIG_IGN as u64
    }

    fn is_handled(&self) -> bool {
        self.handler > libc::SIG_IGN as u64
    }
}

#[derive(Clone)]
pub struct Dispositions([Action; 64]);

impl Dispositions {
    pub fn install(ignored: u64) -> Self {
        let mut dispositions = Self([Action::default(); 64]);
        dispositions.reset(ignored);
        dispositions
    }

    /// Sets every signal to its default, but for those in `ignored`.
    pub fn reset(&mut self, ignored: u64) {
        for signal in (1..=64).filter(|&signal| bit(signal) & UNSTOPPABLE == 0) {
            let handler = u64::from(ignored & bit(signal) != 0);
            self.set(signal, Action { handler, ..Action::default() });
        }
    }

    fn get(&self, signal: i32) -> Action {
        self.0[signal as usize - 1]
    }

    fn set(&mut self, signal: i32, action: Action) {
        self.0[signal as usize - 1] = action;
        let kept = libc::SA_RESTART | libc::SA_NOCLDSTOP | libc::SA_NOCLDWAIT;
        // A signal that the guest has no handler for must not make a call fail with EINTR.
        let flags =
            action.flags as i32 & kept | if action.is_handled() { 0 } else { libc::SA_RESTART };
        let left_to_kernel =
            action.is_ignored() || !action.is_handled() && bit(signal) & HARMLESS != 0;
        let disposition = match left_to_kernel && bit(signal) & FAULTS == 0 {
            true if action.is_ignored() => Disposition::Ignore,
            true => Disposition::Default,
            false => Disposition::Catch,
        };
        set_disposition(signal, disposition, flags);
    }

    fn matching(&self, test: impl Fn(&Action) -> bool) -> u64 {
        (1..=64).filter(|&signal| test(&self.get(signal))).map(bit).sum()
    }

    pub fn ignored(&self) -> u64 {
        self.matching(Action::is_ignored)
    }

    /// Whether a signal from outside could run guest code. libc's own two do not count.
    pub fn handles_outside_signals(&self) -> bool {
        self.matching(Action::is_handled) & !(FAULTS | set_of([libc::SIGABRT, 32, 33])) != 0
    }
}

#[derive(Clone, Copy)]
struct AlternateStack {
    span: Span,
    /// `SS_AUTODISARM`.
    disarms: bool,
}

#[derive(Clone)]
pub struct ThreadSignals {
    pub mask: u64,
    /// The mask of a call such as `sigsuspend` that a signal has just interrupted.
    pub temporary_mask: Option<u64>,
    alternate: Option<AlternateStack>,
    /// Caught, and waiting for the guest to unblock them.
    held: Vec<Info>,
    /// The trap number, error code and address of the last fault, which every frame repeats.
    last_fault: (u64, u64, Address),
}

impl ThreadSignals {
    pub fn new(mask: u64) -> Self {
        Self {
            mask,
            temporary_mask: None,
            alternate: None,
            held: Vec::new(),
            last_fault: Default::default(),
        }
    }

    /// A new thread has no alternate stack; a new process keeps it.
    pub fn for_child(&self, keeps_stack: bool) -> Self {
        Self { alternate: self.alternate.filter(|_| keeps_stack), ..Self::new(self.mask) }
    }
}

fn number_of(info: &Info) -> i32 {
    info[0].into()
}
