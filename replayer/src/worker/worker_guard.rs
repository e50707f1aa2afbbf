//! Watches a worker and its forks from outside, where no code in a trace can reach.
//!
//! They are one process group with one [`Lifeline`], so they all end when the client does. A thread
//! lets through only the forks that the client has asked for, and counts their memory.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};
use nix::unistd::{Pid, getpgid};
use rustc_hash::FxHashSet;
use ttd_children::Lifeline;

use super::fork_gate::trace_one_fork;
use super::memory_meter::MemoryMeter;
use super::sandbox::SandboxOptions;

const ROUND_MILLISECONDS: u16 = 50;

/// Dropping it ends all of its workers.
pub struct WorkerGuard(Mutex<GuardedWorkers>);

struct GuardedWorkers {
    lifeline: Option<Lifeline>,
    group: Pid,
    members: FxHashSet<Pid>,
    /// Forks wait for a tracer, and not for an answer to a notification.
    traces_forks: bool,
    /// Those that may fork, once.
    permits: FxHashSet<Pid>,
    /// Why it ended them all.
    reason: Option<String>,
}

impl WorkerGuard {
    /// `first` was started by `lifeline`.
    pub fn new(first: Pid, lifeline: Lifeline) -> Arc<Self> {
        let (members, permits) = (FxHashSet::from_iter([first]), FxHashSet::default());
        Arc::new(Self(Mutex::new(GuardedWorkers {
            lifeline: Some(lifeline),
            group: first,
            members,
            traces_forks: false,
            permits,
            reason: None,
        })))
    }

    fn guarded(&self) -> MutexGuard<'_, GuardedWorkers> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts the thread. `gate` is what [`super::sandbox::confine`] returned under these options.
    pub fn start_watching(
        self: &Arc<Self>,
        gate: Option<OwnedFd>,
        options: SandboxOptions,
    ) -> io::Result<()> {
        self.guarded().traces_forks = gate.is_none() && !options.is_optional;
        let (guard, limit) = (Arc::downgrade(self), options.memory_limit());
        let thread = std::thread::Builder::new().name("worker guard".into());
        thread.spawn(move || keep_watch(&guard, gate, limit)).map(drop)
    }

    /// Fails if that takes a tracer, and the worker cannot be traced.
    pub fn permit_fork(self: &Arc<Self>, parent: Pid) -> io::Result<()> {
        self.guarded().permits.insert(parent);
        if !self.guarded().traces_forks {
            return Ok(());
        }
        let guard = Arc::downgrade(self);
        trace_one_fork(parent, move || {
            guard.upgrade().is_some_and(|guard| guard.guarded().permits.remove(&parent))
        })
    }

    /// Ends a permit, and says whether it was used.
    pub fn has_forked(&self, parent: Pid) -> bool {
        !self.guarded().permits.remove(&parent)
    }

    /// Whether an id still means one of its workers. That of a fork which is not the client's child
    /// is free for another process once the fork has died.
    pub fn is_in_group(&self, process: Pid) -> bool {
        getpgid(Some(process)) == Ok(self.guarded().group)
    }

    /// False if it is a member already, or no fork of one.
    pub fn admit(&self, process: Pid) -> bool {
        self.is_in_group(process) && self.guarded().members.insert(process)
    }

    /// The process has been killed.
    pub fn release(&self, process: Pid) {
        self.guarded().members.remove(&process);
    }

    pub fn end_all(&self, reason: String) {
        let mut guarded = self.guarded();
        log::warn!("ending worker {} and its forks: {reason}", guarded.group);
        guarded.reason.get_or_insert(reason);
        guarded.lifeline = None;
    }

    pub fn reason(&self) -> Option<String> {
        self.guarded().reason.clone()
    }

    fn answer(&self, gate: &OwnedFd) {
        // SAFETY: all zeros is a valid notification, and is what the kernel demands to be given.
        let mut asked: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        // SAFETY: the call only fills it in.
        if unsafe { libc::ioctl(gate.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut asked) }
            != 0
        {
            return;
        }
        let (mut guarded, parent) = (self.guarded(), Pid::from_raw(asked.pid as i32));
        let (error, flags) = match guarded.permits.contains(&parent) {
            true => (0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            false => (-libc::EPERM, 0),
        };
        let mut answer = libc::seccomp_notif_resp { id: asked.id, val: 0, error, flags };
        // SAFETY: the call only reads the answer.
        let sent = Errno::result(unsafe {
            libc::ioctl(gate.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer)
        });
        match sent {
            Ok(_) => _ = guarded.permits.remove(&parent),
            // A signal interrupted the fork, which will ask again.
            Err(Errno::ENOENT) => {}
            Err(errno) => {
                drop(guarded);
                self.end_all(format!("its fork could not be let through: {errno}"));
            }
        }
    }
}

fn keep_watch(guard: &Weak<WorkerGuard>, mut gate: Option<OwnedFd>, limit: u64) {
    let (mut meter, mut last_round) = (MemoryMeter::default(), Instant::now());
    loop {
        let mut ready =
            Vec::from_iter(gate.iter().map(|it| PollFd::new(it.as_fd(), PollFlags::POLLIN)));
        let _ = poll(&mut ready, ROUND_MILLISECONDS);
        let at_gate = ready.first().and_then(PollFd::revents).unwrap_or(PollFlags::empty());
        let Some(guard) = guard.upgrade().filter(|it| it.guarded().lifeline.is_some()) else {
            return;
        };
        match &gate {
            Some(gate) if at_gate.contains(PollFlags::POLLIN) => guard.answer(gate),
            // No worker is left to ask.
            Some(_) if !at_gate.is_empty() => gate = None,
            _ => {}
        }
        if last_round.elapsed() >= Duration::from_millis(ROUND_MILLISECONDS.into()) {
            let members = guard.guarded().members.clone();
            if meter.is_over(&members, limit) {
                guard.end_all(format!(
                    "it needed more than its limit of {} MiB of memory; raise that with \
                     --memory-limit",
                    limit >> 20
                ));
            }
            last_round = Instant::now();
        }
    }
}
