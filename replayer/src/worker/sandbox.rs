//! Confines a worker to its own memory and the descriptors that it is handed. Every other system
//! call fails with `EPERM`: it can open nothing, connect to nothing, start no program and signal
//! no one.

use std::collections::BTreeMap;

use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, TargetArch,
};

/// A copy of the worker that is the client's child, and not its own.
pub const FORK_FLAGS: u64 = (libc::CLONE_PARENT | libc::SIGCHLD) as u64;

/// Those whose effects stay within the process, but for the ones that act on the machine's memory.
const ALLOWED_ADVICE: [i32; 4] =
    [libc::MADV_DONTNEED, libc::MADV_WIPEONFORK, libc::MADV_HUGEPAGE, libc::MADV_NOHUGEPAGE];

pub fn confine() -> Result<(), seccompiler::Error> {
    use libc::*;
    let rule = |conditions: &[(u8, u64)]| {
        let equal = |&(index, value)| {
            SeccompCondition::new(index, SeccompCmpArgLen::Qword, SeccompCmpOp::Eq, value)
        };
        SeccompRule::new(conditions.iter().map(equal).collect::<Result<_, _>>()?)
    };
    let always = [
        SYS_recvmsg,
        SYS_sendmsg,
        SYS_close,
        SYS_mmap,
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
    rules.insert(SYS_clone, vec![rule(&[(0, FORK_FLAGS)])?]);
    rules.insert(SYS_prctl, vec![rule(&[(0, PR_SET_PDEATHSIG as u64), (1, SIGKILL as u64)])?]);
    // Rust checks that a descriptor is open before it closes one, in builds with assertions.
    rules.insert(SYS_fcntl, vec![rule(&[(1, F_GETFD as u64)])?]);
    let advice = ALLOWED_ADVICE.map(|advice| rule(&[(2, advice as u64)]));
    rules.insert(SYS_madvise, advice.into_iter().collect::<Result<_, _>>()?);
    let filter = SeccompFilter::new(
        rules,
        SeccompAction::Errno(EPERM as u32),
        SeccompAction::Allow,
        TargetArch::x86_64,
    )?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
