//! Waits for a run to end: passes signals on, and ends it on a timeout or a deadlock.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::sys::socket::{Shutdown, shutdown};
use nix::unistd::Pid;
use ttd_trace_format::{Ending, Verdict};
use ttd_without_baton::failure::Cause;

use super::run::Run;
use super::signals::{self, STOP_SIGNALS};
use super::trace_file::{TraceFile, lock};
use super::{Exit, Options, Outcome};
use crate::link::Stuck;

const LOOK_INTERVAL: Duration = Duration::from_millis(50);
/// How long every thread must have been asleep on a lock to count as a deadlock.
const DEADLOCK_PATIENCE: Duration = Duration::from_millis(500);
const DAEMON_PATIENCE: Duration = Duration::from_millis(500);
/// How long a process has to end at an exact instruction before it is killed.
const HALT_PATIENCE: Duration = Duration::from_secs(1);
/// How long the program has to end by itself after SIGTERM.
const TERMINATION_PATIENCE: Duration = Duration::from_secs(5);
/// As `timeout` exits.
const TIMED_OUT: u8 = 124;
const INTERRUPT: u8 = Signal::SIGINT as u8;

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
    /// The last signal that asked for the end.
    asked_to_end: Option<Signal>,
    /// The user typed Ctrl-C before the program had ended.
    interrupted: bool,
    /// When SIGTERM came, if that was before the program had ended.
    terminated: Option<Instant>,
    /// Why the run was halted, when, and whether the first process was still running.
    halted: Option<(Ending, Instant, bool)>,
    /// The progress at which every process was last found stuck, and since when.
    stuck: Option<(u64, Instant)>,
    told_of_wait: bool,
    told_of_locks: bool,
}

pub fn watch(run: &Run, root: Pid, options: &Options, file: &TraceFile) -> Outcome {
    let deadline = options.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let mut watch = Watch {
        run,
        root,
        ended: None,
        asked_to_end: None,
        interrupted: false,
        terminated: None,
        halted: None,
        stuck: None,
        told_of_wait: false,
        told_of_locks: false,
    };
    loop {
        let reap = || try_reap(root).or_else(|| watch.cannot_end().then_some(Ending::Stopped));
        watch.ended = watch.ended.or_else(|| Some((reap()?, Instant::now())));
        let left = deadline
            .filter(|_| watch.halted.is_none())
            .map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut pause = left.map_or(LOOK_INTERVAL, |left| left.min(LOOK_INTERVAL));
        if let Some((ending, _)) = watch.ended {
            if run.await_no_images(pause) {
                // A Ctrl-C reaches the program and this process at the same moment.
                while let Some((signal, sender)) = signals::next(Duration::ZERO) {
                    watch.on_signal(signal, sender);
                }
                return watch.outcome(ending);
            }
            watch.mention_daemons();
            pause = Duration::ZERO;
        }
        match signals::next(pause) {
            Some((Signal::SIGUSR1, Some(sender)))
                if run.window.is_some() && !watch.is_of_run(sender) =>
            {
                match file.save_window(run) {
                    Ok(path) => run.note(&format!("recorded {}; the run goes on", path.display())),
                    Err(error) => run.note(&error.to_string()),
                }
            }
            Some((signal, sender)) => watch.on_signal(signal, sender),
            None => {}
        }
        match watch.halted {
            Some((_, since, _)) if since.elapsed() > HALT_PATIENCE => watch.kill_all(),
            Some(_) => watch.signal_halt(),
            None if left == Some(Duration::ZERO) => watch.halt(Ending::TimedOut),
            // Its thread cannot end while another process has the FUSE device open.
            None if watch.waits_for_own_fuse() => watch.halt(Ending::Stopped),
            None if watch.terminated.is_some_and(|when| when.elapsed() > TERMINATION_PATIENCE) => {
                run.note(
                    "the program is still running 5 seconds after SIGTERM, so the run ends here",
                );
                watch.halt(Ending::Stopped)
            }
            None => watch.look_for_deadlock(options.chaos_seed.is_some()),
        }
    }
}

impl Watch<'_> {
    fn waits_for_own_fuse(&self) -> bool {
        self.run.shared_state.failures.load(Relaxed) & Cause::WaitsForOwnFuse as u8 != 0
    }

    /// Whether SIGKILL has failed, as it does while a process outside the run has the FUSE device open.
    fn cannot_end(&self) -> bool {
        self.halted.is_some_and(|(_, since, _)| since.elapsed() > 2 * HALT_PATIENCE)
            && self.waits_for_own_fuse()
    }

    fn is_of_run(&self, process: Pid) -> bool {
        process == self.root || self.run.has_recorded(process)
    }

    fn on_signal(&mut self, signal: Signal, sender: Option<Pid>) {
        // The program signalled its group, so has the signal already, or its parent.
        if sender.is_some_and(|sender| self.is_of_run(sender)) {
            return;
        }
        let stops = STOP_SIGNALS.contains(&signal);
        if stops {
            log::info!("the supervisor received {signal}");
            self.asked_to_end = Some(signal);
        }
        // A signal to the whole group may end the program before it is read here.
        let is_in_time = !self.told_of_wait;
        self.interrupted |= is_in_time && signal == Signal::SIGINT && sender.is_none();
        if signal == Signal::SIGTERM {
            signals::note_terminated();
            self.terminated = self.terminated.or(is_in_time.then(Instant::now));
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
        if self.asked_to_end.is_some() {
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
        log::info!("halting every process: {why:?}");
        self.halted.get_or_insert((why, Instant::now(), self.ended.is_none()));
        lock(&self.run.halted_for).get_or_insert(why);
        self.run.shared_state.halt.store(true, Relaxed);
        self.signal_halt();
    }

    /// A runtime never blocks this signal, and looks at the shared state when it catches any.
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
        let exit = match ending {
            Ending::Exited(status) => Exit::Status(status),
            Ending::Signalled(signal) => Exit::Signal(signal),
            Ending::TimedOut | Ending::Deadlocked => Exit::Status(TIMED_OUT),
            Ending::Stopped if self.terminated.is_some() => Exit::Signal(Signal::SIGTERM as u8),
            _ => Exit::FAILED,
        };
        // A program answers Ctrl-C by dying of it, or by exiting as it sees fit.
        let obeyed =
            self.interrupted && matches!(ending, Ending::Exited(_) | Ending::Signalled(INTERRUPT));
        let passed = self.terminated.is_none() && (exit == Exit::Status(0) || obeyed);
        let complete = !matches!(own_account, Some(Ending::Lost | Ending::Unsupported))
            && ending != Ending::Lost;
        // Under `nohup`, SIGHUP asks for nothing.
        let ends_series = |signal: &Signal| {
            *signal != Signal::SIGHUP || signals::inherited().1 & 1 << (*signal as u8 - 1) == 0
        };
        Outcome {
            ending,
            verdict: if passed { Verdict::Pass } else { Verdict::Fail },
            exit,
            asked_to_end: self.asked_to_end.filter(ends_series).map(|signal| signal as u8),
            interrupted: self.interrupted,
            complete,
            is_damaged: false,
            has_started: true,
        }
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
