//! Confines a worker to its own private memory and the descriptors that it is handed. Every other
//! system call fails with `EPERM`: it can open nothing, connect to nothing, start no program and
//! signal no one. It forks only when its client's [`super::warden`] agrees.
#![allow(unsafe_code)]

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};

use nix::sys::resource::{Resource, setrlimit};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};
use ttd_engine::host;

/// How the workers of a replay are held.
#[derive(Clone, Copy, Debug, Default)]
pub struct SandboxOptions {
    /// Replay even if the sandbox cannot be set up, with whatever part of it can.
    pub is_optional: bool,
    /// The bytes that they may hold together. By default, three quarters of the machine's.
    pub memory: Option<u64>,
}

/// A copy of the worker that is the client's child, and not its own.
pub const FORK_FLAGS: u64 = (libc::CLONE_PARENT | libc::SIGCHLD) as u64;
/// The worker's end of the pipe whose closing kills it. It cannot let go.
pub const LIFELINE: RawFd = 1;

/// Those whose effects stay within the process, but for the ones that act on the machine's memory.
const ALLOWED_ADVICE: [i32; 4] =
    [libc::MADV_DONTNEED, libc::MADV_WIPEONFORK, libc::MADV_HUGEPAGE, libc::MADV_NOHUGEPAGE];

/// Returns the descriptor on which forks ask for leave. It must be closed before any guest runs.
pub fn confine(is_optional: bool) -> Result<Option<OwnedFd>, String> {
    // A core dump is a file. The kernel takes a limit of 1 to forbid even one through a pipe.
    let _ = setrlimit(Resource::RLIMIT_CORE, 1, 1);
    // If memory runs out all the same, the kernel is to take a worker first.
    let _ = std::fs::write("/proc/self/oom_score_adj", "1000");
    let gate = gate_forks().map_err(|errno| format!("seccomp notifications: {errno}"));
    let filtered = filter().map_err(|error| format!("seccomp: {error}"));
    match is_optional {
        true => Ok(gate.ok()),
        false => filtered.and(gate).map(Some),
    }
}

/// Seccompiler has no action for this, and the filter is four instructions.
fn gate_forks() -> Result<OwnedFd, host::Errno> {
    use libc::*;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut instructions = [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, std::mem::offset_of!(seccomp_data, nr) as u32),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_clone as u32),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_USER_NOTIF),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    let arguments = [
        SECCOMP_SET_MODE_FILTER.into(),
        SECCOMP_FILTER_FLAG_NEW_LISTENER,
        &raw const program as u64,
    ];
    // SAFETY: the kernel only reads the program, and the descriptor that it returns is new.
    unsafe {
        host::syscall(SYS_prctl, [PR_SET_NO_NEW_PRIVS as u64, 1])?;
        Ok(OwnedFd::from_raw_fd(host::syscall(SYS_seccomp, arguments)? as RawFd))
    }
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
