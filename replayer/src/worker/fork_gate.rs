//! Lets a worker fork only when its client asks for it.
//!
//! The worker's seccomp filter holds each `clone` up. Usually it notifies the client, whose
//! [`super::worker_guard`] answers. But a process can have only one such listener, and WSL2 and some
//! container runtimes have taken it; gVisor and Linux before 5.7 have none that will do. There the
//! filter asks for a tracer instead. With none the call fails, so the client traces the worker for
//! just as long as it takes to make one fork, and replay pays nothing for being traced.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::sync::mpsc::sync_channel;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ttd_engine::host::{self, Errno};

/// In the worker: makes each fork notify whoever holds the descriptor returned.
pub fn hold_for_listener() -> Result<OwnedFd, Errno> {
    use libc::*;
    // The last two change nothing for one thread. Kernels that cannot let a call go on refuse them.
    let flags = SECCOMP_FILTER_FLAG_NEW_LISTENER
        | SECCOMP_FILTER_FLAG_TSYNC
        | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    let listener = hold_forks(SECCOMP_RET_USER_NOTIF, flags)?;
    // SAFETY: the kernel has just made it for this call.
    Ok(unsafe { OwnedFd::from_raw_fd(listener as RawFd) })
}

/// In the worker: makes each fork fail, except after [`trace_one_fork`].
pub fn hold_for_tracer() -> Result<(), Errno> {
    hold_forks(libc::SECCOMP_RET_TRACE, 0).map(drop)
}

/// Seccompiler can set no flags, and the filter is four instructions.
fn hold_forks(action: u32, flags: u64) -> Result<u64, Errno> {
    use libc::*;
    let instruction = |code: u32, jf, k| sock_filter { code: code as u16, jt: 0, jf, k };
    let mut instructions = [
        instruction(BPF_LD | BPF_W | BPF_ABS, 0, std::mem::offset_of!(seccomp_data, nr) as u32),
        instruction(BPF_JMP | BPF_JEQ | BPF_K, 1, SYS_clone as u32),
        instruction(BPF_RET | BPF_K, 0, action),
        instruction(BPF_RET | BPF_K, 0, SECCOMP_RET_ALLOW),
    ];
    let program = sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // SAFETY: the kernel only reads the program.
    unsafe {
        host::syscall(SYS_prctl, [PR_SET_NO_NEW_PRIVS as u64, 1])?;
        host::syscall(
            SYS_seccomp,
            [SECCOMP_SET_MODE_FILTER.into(), flags, &raw const program as u64],
        )
    }
}

fn ptrace(request: u32, worker: Pid, data: i32) -> Result<u64, Errno> {
    let arguments = [request.into(), worker.as_raw() as u64, 0, data as u64];
    // SAFETY: none of the requests made here takes a pointer.
    unsafe { host::syscall(libc::SYS_ptrace, arguments) }
}

/// In the client: starts a thread that waits for the next fork of `worker`, or for its death. The
/// fork goes through if it `is_permitted` by then. Otherwise the worker is killed.
pub fn trace_one_fork(
    worker: Pid,
    is_permitted: impl FnOnce() -> bool + Send + 'static,
) -> io::Result<()> {
    let (report, attached) = sync_channel(1);
    std::thread::Builder::new().name("fork gate".into()).spawn(move || {
        let seized = ptrace(libc::PTRACE_SEIZE, worker, libc::PTRACE_O_TRACESECCOMP);
        let _ = report.send(seized);
        if seized.is_ok() && await_fork(worker) {
            if !is_permitted() {
                let _ = kill(worker, Signal::SIGKILL);
            }
            let _ = ptrace(libc::PTRACE_DETACH, worker, 0);
        }
    })?;
    attached.recv().map_err(io::Error::other)??;
    Ok(())
}

/// False if it has died.
fn await_fork(worker: Pid) -> bool {
    loop {
        let mut status = 0;
        let arguments = [worker.as_raw() as u64, &raw mut status as u64, libc::__WALL as u64];
        // SAFETY: the call only fills in the status.
        match unsafe { host::syscall(libc::SYS_wait4, arguments) } {
            Ok(_) if libc::WIFSTOPPED(status) => {}
            Err(Errno(libc::EINTR)) => continue,
            _ => return false,
        }
        let _ = match status >> 16 {
            libc::PTRACE_EVENT_SECCOMP => return true,
            0 => ptrace(libc::PTRACE_CONT, worker, libc::WSTOPSIG(status)),
            _ => ptrace(libc::PTRACE_CONT, worker, 0),
        };
    }
}
