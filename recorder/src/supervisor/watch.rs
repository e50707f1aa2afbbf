//! Waits for a run to end: passes signals on, and ends it on a timeout or a deadlock.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Pid;
use ttd_engine::host;
use ttd_trace_format::{Ending, Verdict};

use super::run::Run;
use super::trace_file::lock;
use super::{Options, Outcome};
use crate::link::Stuck;

const STOP_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGTERM, Signal::SIGHUP];
/// All but the last are passed on to the program.
const OTHER_SIGNALS: [Signal; 7] = [
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGALRM,
    Signal::SIGVTALRM,
    Signal::SIGPROF,
    Signal::SIGIO,
    Signal::SIGCHLD,
];

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long every thread must have been asleep on a lock to count as a deadlock.
const DEADLOCK_PATIENCE: Duration = Duration::from_millis(500);
const DAEMON_PATIENCE: Duration = Duration::from_millis(500);
/// How long a process has to end at an exact instruction before it is killed.
const HALT_PATIENCE: Duration = Duration::from_secs(1);
/// As `timeout` exits.
const TIMED_OUT: u8 = 124;
const RECORDER_FAILED: u8 = 125;

fn awaited() -> SigSet {
    STOP_SIGNALS.into_iter().chain(OTHER_SIGNALS).collect()
}

/// The mask and the ignored signals with which this process was started.
pub fn inherited_signals() -> (u64, u64) {
    static INHERITED: OnceLock<(u64, u64)> = OnceLock::new();
    *INHERITED.get_or_init(|| {
        let is_ignored = |signal: &u64| {
            let mut action = [0u64; 4];
            // SAFETY: the call only fills in the kernel's `struct sigaction`.
            let _ = unsafe {
                host::syscall(libc::SYS_rt_sigaction, [*signal, 0, action.as_mut_ptr() as u64, 8])
            };
            action[0] == libc::SIG_IGN as u64
        };
        let mask = host::set_signal_mask(u64::MAX);
        host::set_signal_mask(mask);
        (mask, (1..=64).filter(is_ignored).map(|signal| 1 << (signal - 1)).sum())
    })
}

pub fn block_signals() {
    inherited_signals();
    let _ = (awaited() | Signal::SIGXFSZ | Signal::SIGPIPE).thread_block();
    // If it were ignored, the kernel would throw the program's exit status away.
    // SAFETY: no handler is installed.
    let _ = unsafe { host::set_disposition(libc::SIGCHLD, libc::SIG_DFL, 0) };
}

/// The next signal for this process, and the process that sent it, if one did.
fn next_signal(limit: Duration) -> Option<(Signal, Option<Pid>)> {
    let limit =
        libc::timespec { tv_sec: limit.as_secs() as i64, tv_nsec: limit.subsec_nanos().into() };
    // SAFETY: all zeros is a valid `siginfo_t`, and the call only fills it in.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let signal = Signal::try_from(libc::sigtimedwait(
            awaited().as_ref(),
            &raw mut info,
            &raw const limit,
        ))
        .ok()?;
        Some((signal, (info.si_code <= 0).then(|| Pid::from_raw(info.si_pid()))))
    }
}

fn try_reap(process: Pid) -> Option<Ending> {
    let mut status = 0;
    // SAFETY: the call only fills in `status`.
    match unsafe { libc::waitpid(process.as_raw(), &raw mut status, libc::WNOHANG) } {
        0 => None,
        -1 => Some(Ending::Lost),
        _ if libc::WIFEXITED(status) => Some(Ending::Exited(libc::WEXITSTATUS(status) as u8)),
        _ => Some(Ending::Signalled(libc::WTERMSIG(status) as u8)),
    }
}

struct Watch<'a> {
    run: &'a Run,
    root: Pid,
    /// How the first process ended, and when.
    ended: Option<(Ending, Instant)>,
    /// A signal with which the user asked for the end.
    stopped_by: Option<Signal>,
    /// Why the run was halted, when, and whether the first process was still running.
    halted: Option<(Ending, Instant, bool)>,
    /// The progress at which every process was last found stuck, and since when.
    stuck: Option<(u64, Instant)>,
    told_of_wait: bool,
    told_of_locks: bool,
}

pub fn watch(run: &Run, root: Pid, options: &Options) -> Outcome {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut watch = Watch {
        run,
        root,
        ended: None,
        stopped_by: None,
        halted: None,
        stuck: None,
        told_of_wait: false,
        told_of_locks: false,
    };
    loop {
        watch.ended = watch.ended.or_else(|| Some((try_reap(root)?, Instant::now())));
        let left = deadline
            .filter(|_| watch.halted.is_none())
            .map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut pause = left.map_or(LOOK_INTERVAL, |left| left.min(LOOK_INTERVAL));
        if let Some((ending, _)) = watch.ended {
            if run.await_no_images(pause) {
                // A Ctrl-C reaches the program and this process at the same moment.
                while let Some((signal, sender)) = next_signal(Duration::ZERO) {
                    watch.on_signal(signal, sender);
                }
                return watch.outcome(ending);
            }
            watch.mention_daemons();
            pause = Duration::ZERO;
        }
        if let Some((signal, sender)) = next_signal(pause) {
            watch.on_signal(signal, sender);
        }
        match watch.halted {
            Some((_, since, _)) if since.elapsed() > HALT_PATIENCE => watch.kill_all(),
            Some(_) => watch.signal_halt(),
            None if left == Some(Duration::ZERO) => watch.halt(Ending::TimedOut),
            None => watch.look_for_deadlock(options.chaos_seed.is_some()),
        }
    }
}

impl Watch<'_> {
    fn on_signal(&mut self, signal: Signal, sender: Option<Pid>) {
        // The program signalled its group, so has the signal already, or its parent.
        if sender.is_some_and(|sender| sender == self.root || self.run.has_recorded(sender)) {
            return;
        }
        let stops = STOP_SIGNALS.contains(&signal);
        if stops {
            self.stopped_by = Some(signal);
        }
        match self.ended {
            _ if signal == Signal::SIGCHLD => {}
            // The terminal sends its signals to the program itself.
            None if sender.is_some() => _ = kill(self.root, signal),
            Some(_) if stops && self.told_of_wait => self.halt(Ending::Stopped),
            _ => {}
        }
    }

    fn mention_daemons(&mut self) {
        let waited = self.ended.is_some_and(|(_, when)| when.elapsed() >= DAEMON_PATIENCE);
        if !waited || self.told_of_wait || self.halted.is_some() {
            return;
        }
        if self.stopped_by.is_some() {
            return self.halt(Ending::Stopped);
        }
        let live = self.run.live();
        let mut names: Vec<_> = live
            .values()
            .filter_map(|image| Some(format!("{} (process {})", image.name, image.process?)))
            .collect();
        drop(live);
        names.sort();
        if !names.is_empty() {
            self.told_of_wait = true;
            let names = names.join(", ");
            self.run.note(&format!("the program has ended; waiting for {names}, which outlived it. Ctrl-C ends that, and keeps the trace"));
        }
    }

    /// A process that handles signals may be waiting for one. It is given longer, and taken for
    /// deadlocked only when the user is `hunting` for races.
    fn look_for_deadlock(&mut self, hunting: bool) {
        let live = self.run.live();
        let states: Vec<_> = live.values().map(|image| image.ring.stuck()).collect();
        let all_stuck =
            !states.contains(&Stuck::No) && states.iter().any(|state| *state != Stuck::OnChildren);
        // A thread that has been woken counts as stuck until it runs, so ask the kernel too.
        let asleep = all_stuck && live.values().all(|image| image.process.is_some_and(is_asleep));
        let progress = live.values().map(|image| image.ring.written()).sum();
        drop(live);
        let since = self
            .stuck
            .filter(|(then, _)| *then == progress)
            .map_or_else(Instant::now, |(_, since)| since);
        self.stuck = asleep.then_some((progress, since));
        if !asleep || since.elapsed() < DEADLOCK_PATIENCE {
            return;
        }
        let for_long = since.elapsed() > 10 * DEADLOCK_PATIENCE;
        if !states.contains(&Stuck::OnLocksOrSignals) || hunting && for_long {
            self.run.note("deadlock: every thread is waiting for another, so the run ends here");
            self.halt(Ending::Deadlocked);
        } else if for_long && !std::mem::replace(&mut self.told_of_locks, true) {
            self.run.note("every thread is waiting on a lock: a deadlock, unless a signal is to wake one. --timeout ends such a run as a failure");
        }
    }

    fn halt(&mut self, why: Ending) {
        self.halted.get_or_insert((why, Instant::now(), self.ended.is_none()));
        lock(&self.run.halted_for).get_or_insert(why);
        self.run.board.halt.store(true, Relaxed);
        self.signal_halt();
    }

    /// A runtime never blocks this signal, and looks at the board when it catches any.
    fn signal_halt(&self) {
        for process in self.run.live().values().filter_map(|image| image.process) {
            let _ = kill(process, Signal::SIGBUS);
        }
    }

    fn kill_all(&self) {
        // A runtime is killed when its socket closes.
        for image in self.run.live().values() {
            let _ = shutdown(image.socket.as_raw_fd(), Shutdown::Both);
        }
        if self.ended.is_none() {
            let _ = kill(self.root, Signal::SIGKILL);
        }
    }

    fn outcome(&self, ending: Ending) -> Outcome {
        let own_account = lock(&self.run.endings).get(&self.root).copied();
        let halted = self
            .halted
            .filter(|(why, _, in_time)| *in_time || *why != Ending::Stopped)
            .map(|(why, ..)| why);
        let ending =
            halted.or(own_account.filter(|own| *own == Ending::Unsupported)).unwrap_or(ending);
        let status = match ending {
            Ending::Exited(status) => status,
            Ending::Signalled(signal) => 128 + signal,
            Ending::TimedOut | Ending::Deadlocked => TIMED_OUT,
            _ => RECORDER_FAILED,
        };
        // A program answers a request to stop by dying of it, or by exiting as it sees fit.
        let obeyed = self.stopped_by.is_some_and(|signal| match ending {
            Ending::Signalled(fatal) => fatal == signal as u8,
            Ending::Exited(_) => !self.told_of_wait,
            _ => false,
        });
        let verdict = if status == 0 || obeyed { Verdict::Pass } else { Verdict::Fail };
        let complete = !matches!(own_account, Some(Ending::Lost | Ending::Unsupported))
            && ending != Ending::Lost;
        Outcome { ending, verdict, status, stopped: self.stopped_by.is_some(), complete }
    }
}

/// Whether every thread of a process is in an interruptible sleep, or has exited.
fn is_asleep(process: Pid) -> bool {
    let Ok(mut threads) = std::fs::read_dir(format!("/proc/{process}/task")) else { return false };
    threads.all(|thread| {
        let status =
            thread.and_then(|thread| std::fs::read(thread.path().join("stat"))).unwrap_or_default();
        let after_name = status.rsplit(|&byte| byte == b')').next().unwrap_or_default();
        matches!(after_name.get(1), Some(b'S' | b'Z'))
    })
}
