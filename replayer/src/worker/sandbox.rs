//! Confines a worker to its own private memory and the descriptors that it is handed. Every other
//! system call fails with `EPERM`: it can open nothing, connect to nothing, start no program and
//! signal no one. It forks only through the [`super::fork_gate`].
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{OwnedFd, RawFd};

use nix::sys::resource::{Resource, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};
use ttd_engine::host::{self, Errno};

use super::fork_gate;
use super::memory_limit::USABLE_MEMORY;

/// How the workers of a replay are held.
#[derive(Clone, Copy, Debug, Default)]
pub struct SandboxOptions {
    /// Replay even if the sandbox cannot be set up, with whatever part of it can.
    pub is_optional: bool,
    /// The bytes that they may hold together. See [`Self::memory_limit`] for the default.
    pub memory: Option<u64>,
}

impl SandboxOptions {
    /// By default, three quarters of what the machine has, or of what the cgroup allows.
    pub fn memory_limit(&self) -> u64 {
        self.memory.unwrap_or_else(|| *USABLE_MEMORY / 4 * 3)
    }
}

/// A copy of the worker that is the client's child, and not its own. gVisor ignores that.
pub const FORK_FLAGS: u64 = (libc::CLONE_PARENT | libc::SIGCHLD) as u64;
/// The worker's end of the pipe whose closing kills it. It cannot let go.
pub const LIFELINE: RawFd = 1;

/// Those whose effects stay within the process, but for the ones that act on the machine's memory.
const ALLOWED_ADVICE: [i32; 4] =
    [libc::MADV_DONTNEED, libc::MADV_WIPEONFORK, libc::MADV_HUGEPAGE, libc::MADV_NOHUGEPAGE];

/// Returns the descriptor on which forks ask for leave. It must be closed before any guest runs.
/// Without one they need a tracer, or nothing at all if the sandbox `is_optional`.
pub fn confine(is_optional: bool) -> Result<Option<OwnedFd>, String> {
    // A core dump is a file. The kernel takes a limit of 1 to forbid even one through a pipe.
    let _ = setrlimit(Resource::RLIMIT_CORE, 1, 1);
    // If memory runs out all the same, the kernel is to take a worker first.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let listener = fork_gate::hold_for_listener();
    // A kernel whose notifications are taken is not gVisor.
    let watched = match listener {
        Ok(_) | Err(Errno(libc::EBUSY)) => Ok(()),
        Err(_) => watch_lifeline().map_err(|errno| format!("cannot fork: {errno}")),
    };
    if listener.is_err() && !is_optional {
        watched?;
        fork_gate::hold_for_tracer().map_err(|errno| format!("seccomp: {errno}"))?;
    }
    match filter() {
        Err(error) if !is_optional => Err(format!("seccomp: {error}")),
        _ => Ok(listener.ok()),
    }
}

/// Starts a process that kills the whole group when the lifeline closes, since gVisor kills only its
/// leader. It runs no code of the trace's, and holds no other descriptor.
fn watch_lifeline() -> Result<(), Errno> {
    let open = open_descriptors().map_err(Errno::from)?;
    // SAFETY: there is one thread, and the child only makes raw calls.
    unsafe {
        if host::syscall(libc::SYS_clone, [libc::SIGCHLD as u64])? != 0 {
            return Ok(());
        }
        for descriptor in open.into_iter().filter(|descriptor| *descriptor != LIFELINE) {
            let _ = host::syscall(libc::SYS_close, [descriptor as u64]);
        }
        let mut byte = 0u8;
        let read = [LIFELINE as u64, &raw mut byte as u64, 1];
        while host::syscall(libc::SYS_read, read) == Err(Errno(libc::EINTR)) {}
        let _ = host::syscall(libc::SYS_kill, [0, libc::SIGKILL as u64]);
    }
    host::exit(0)
}

pub fn open_descriptors() -> io::Result<Vec<RawFd>> {
    let entries = std::fs::read_dir("/proc/self/fd")?.flatten();
    Ok(entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect())
}

fn filter() -> io::Result<()> {
    let program = allowed_calls().and_then(BpfProgram::try_from).map_err(io::Error::other)?;
    seccompiler::apply_filter(&program).map_err(|error| match error {
        seccompiler::Error::Prctl(cause) | seccompiler::Error::Seccomp(cause) => cause,
        other => io::Error::other(other),
    })
}

fn allowed_calls() -> Result<SeccompFilter, seccompiler::BackendError> {
    use SeccompCmpArgLen::{Dword, Qword};
    use SeccompCmpOp::{Eq, MaskedEq, Ne};
    use libc::*;
    let rule = |index, width, comparison, value| {
        SeccompRule::new(vec![SeccompCondition::new(index, width, comparison, value)?])
    };
    let always = [
        SYS_recvmsg,
        SYS_sendmsg,
        SYS_munmap,
        SYS_mprotect,
        SYS_mremap,
        SYS_brk,
        SYS_mincore,
        SYS_rt_sigreturn,
        SYS_arch_prctl,
        SYS_clock_gettime,
        SYS_getrandom,
        SYS_exit,
        SYS_exit_group,
    ];
    let mut rules: BTreeMap<i64, Vec<SeccompRule>> =
        always.into_iter().map(|call| (call, Vec::new())).collect();
    rules.insert(SYS_clone, vec![rule(0, Qword, Eq, FORK_FLAGS)?]);
    rules.insert(SYS_close, vec![rule(0, Dword, Ne, LIFELINE as u64)?]);
    // New shared memory and huge pages would escape the count of what a worker holds. A file that
    // it has been handed is of the client's chosen size.
    let without = |flags: i32| MaskedEq((MAP_TYPE | MAP_HUGETLB | MAP_LOCKED | flags) as u64);
    let private = rule(3, Dword, without(0), MAP_PRIVATE as u64)?;
    let handed = rule(3, Dword, without(MAP_ANONYMOUS), MAP_SHARED as u64)?;
    rules.insert(SYS_mmap, vec![private, handed]);
    // Rust checks that a descriptor is open before it closes one, in builds with assertions.
    rules.insert(SYS_fcntl, vec![rule(1, Qword, Eq, F_GETFD as u64)?]);
    let advice = ALLOWED_ADVICE.map(|advice| rule(2, Qword, Eq, advice as u64));
    rules.insert(SYS_madvise, advice.into_iter().collect::<Result<_, _>>()?);
    let (otherwise, architecture) = (SeccompAction::Errno(EPERM as u32), TargetArch::x86_64);
    SeccompFilter::new(rules, otherwise, SeccompAction::Allow, architecture)
}
