//! Asks the kernel whether it would execute a file, and runs none of it.
#![allow(unsafe_code)]

use std::ffi::CStr;

use ttd_engine::host::{self, Errno};

/// The error that `execve` would give, if any. A child tries it. The child has set a pipe to kill it
/// when its other end closes, which `execve` does once it can no longer fail.
pub fn try_executing(path: &CStr) -> Result<(), Errno> {
    const F_SETSIG: i32 = 10;
    let (arguments, mut pipe, mut status) = ([path.as_ptr() as u64, 0], [0i32; 2], 0);
    // SAFETY: the child has its own memory and makes only raw calls, on the variables above. It has
    // no exit signal, so a program's own waits do not see it.
    unsafe {
        let child = host::syscall(libc::SYS_clone, [0])?;
        if child == 0 {
            let mut attempt = || {
                host::set_signal_mask(u64::MAX);
                host::syscall(libc::SYS_pipe2, [pipe.as_mut_ptr() as u64, libc::O_CLOEXEC as u64])?;
                for (command, argument) in [
                    (libc::F_SETFD, 0),
                    (libc::F_SETOWN, host::syscall(libc::SYS_getpid, [])? as i32),
                    (F_SETSIG, libc::SIGKILL),
                    (libc::F_SETFL, libc::O_ASYNC),
                ] {
                    host::syscall(
                        libc::SYS_fcntl,
                        [pipe[0], command, argument].map(|it| it as u64),
                    )?;
                }
                host::syscall(libc::SYS_execve, [arguments[0], arguments.as_ptr() as u64, 0])
            };
            host::exit(attempt().err().map_or(0, |errno| errno.0));
        }
        let wait = [child, &raw mut status as u64, libc::__WALL as u64];
        while host::syscall(libc::SYS_wait4, wait) == Err(Errno(libc::EINTR)) {}
    }
    if libc::WIFEXITED(status) && libc::WEXITSTATUS(status) != 0 {
        return Err(Errno(libc::WEXITSTATUS(status)));
    }
    Ok(())
}
