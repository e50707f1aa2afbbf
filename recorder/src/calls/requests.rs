//! The calls in which one argument, the request, says what the others mean.

use syscalls::Sysno;

use super::Argument::{self, Descriptor as Fd, *};
use super::Signature;
use super::Size::*;

const fn out(bytes: u32) -> Argument {
    Out(Bytes(bytes))
}

const fn in_out(bytes: u32) -> Argument {
    InOut(Bytes(bytes))
}

pub(super) fn signature(call: Sysno, arguments: &[u64; 6]) -> Option<Signature> {
    let request = |index: usize| arguments[index] as i32;
    Some(match call {
        Sysno::ioctl => Signature::new([Fd, Hex, ioctl(arguments[1] as u32)?]).may_wait(),
        Sysno::fcntl => fcntl(request(1))?,
        Sysno::futex => futex(request(1))?,
        Sysno::prctl => Signature::new([Int, prctl(request(0))?, Hex, Hex, Hex]),
        Sysno::shmctl => Signature::new([Int, Int, ipc_control(request(1), 112)?]),
        Sysno::msgctl => Signature::new([Int, Int, ipc_control(request(1), 120)?]),
        Sysno::semctl => {
            Signature::new([Int, Int, Int, semaphore_control(request(0), request(2))?])
        }
        Sysno::get_mempolicy => {
            let mask = out((arguments[2].min(1 << 15) as u32).saturating_sub(1).div_ceil(64) * 8);
            Signature::new([out(4), mask, Long, In, Hex])
        }
        _ => return None,
    })
}

/// Newer requests encode their argument's direction and size, but that says nothing of pointers
/// within it. So only the families known to be flat are taken at their word.
fn ioctl(request: u32) -> Option<Argument> {
    const TERMIOS: u32 = 36;
    const INTERFACE_REQUEST: u32 = 40;
    Some(match request.into() {
        libc::TCGETS | libc::TIOCGLCKTRMIOS => out(TERMIOS),
        libc::TCGETA => out(18),
        libc::TIOCGWINSZ | libc::FIOQSIZE => out(8),
        libc::TIOCGSERIAL => out(72),
        libc::TIOCGPGRP | libc::TIOCGSID | libc::TIOCOUTQ | libc::TIOCMGET | libc::TIOCGETD => {
            out(4)
        }
        libc::FIONREAD | libc::TIOCGSOFTCAR | libc::BLKSSZGET | libc::BLKPBSZGET => out(4),
        libc::TCSETS | libc::TCSETSW | libc::TCSETSF | libc::TIOCSWINSZ | libc::TIOCSPGRP => In,
        libc::TCSETA | libc::TCSETAW | libc::TCSETAF | libc::TIOCPKT | libc::TIOCSETD => In,
        libc::TIOCMSET | libc::TIOCMBIS | libc::TIOCMBIC | libc::TIOCSTI => In,
        libc::FIONBIO | libc::FIOASYNC => In,
        libc::TCSBRK | libc::TCSBRKP | libc::TCXONC | libc::TCFLSH | libc::TIOCSCTTY => Long,
        libc::TIOCEXCL | libc::TIOCNXCL | libc::TIOCNOTTY | libc::TIOCCONS => Long,
        libc::TIOCSBRK | libc::TIOCCBRK | libc::FIOCLEX | libc::FIONCLEX | libc::TIOCGPTPEER => {
            Long
        }
        // FIGETBSZ; then FIOGETOWN, SIOCGPGRP, SIOCATMARK and SIOCOUTQNSD.
        2 | 0x8903..=0x8905 | 0x894b => out(4),
        // FIOSETOWN and SIOCSPGRP; then the two time stamps.
        0x8901 | 0x8902 => In,
        0x8906 | 0x8907 => out(16),
        // The runtime follows the pointer within this one.
        libc::SIOCGIFCONF => in_out(16),
        libc::SIOCGIFNAME | libc::SIOCGIFFLAGS..=libc::SIOCGIFINDEX => in_out(INTERFACE_REQUEST),
        libc::SIOCGIFTXQLEN | libc::SIOCSIFTXQLEN | libc::SIOCGIFMAP => in_out(INTERFACE_REQUEST),
        // The getters of file attributes are declared with a `long`, and write an `int`.
        libc::FS_IOC_GETFLAGS | libc::FS_IOC_GETVERSION => out(4),
        libc::FS_IOC_SETFLAGS | libc::FICLONERANGE => In,
        libc::FICLONE => Long,
        _ => {
            let (reads, size, family) =
                (request >> 31 == 1, request >> 16 & 0x3fff, (request >> 8) as u8);
            // Terminals, file attributes, block devices, randomness, clocks, inotify, namespaces.
            let flat = matches!(family, b'T' | b'X' | 0x12 | b'R' | b'p' | b'I' | 0xb7);
            match (flat && size > 0, reads) {
                (true, true) => in_out(size),
                (true, false) => In,
                (false, _) => return None,
            }
        }
    })
}

fn fcntl(command: i32) -> Option<Signature> {
    const LOCK: u32 = 32;
    const F_SETSIG: i32 = 10;
    const F_GETSIG: i32 = 11;
    const F_SETOWN_EX: i32 = 15;
    const F_GETOWN_EX: i32 = 16;
    const F_DUPFD_QUERY: i32 = 1027;
    let takes = |argument| Signature::new([Fd, Int, argument]);
    Some(match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => takes(Int).opens(),
        libc::F_GETFD | libc::F_GETFL | libc::F_GETOWN | F_GETSIG => Signature::new([Fd, Int]),
        libc::F_GETLEASE | libc::F_GETPIPE_SZ | libc::F_GET_SEALS => Signature::new([Fd, Int]),
        libc::F_SETFD | libc::F_SETFL | libc::F_NOTIFY | libc::F_ADD_SEALS => takes(Hex),
        libc::F_SETOWN | F_SETSIG | libc::F_SETLEASE | libc::F_SETPIPE_SZ | F_DUPFD_QUERY => {
            takes(Int)
        }
        libc::F_GETLK | libc::F_OFD_GETLK => takes(in_out(LOCK)),
        libc::F_SETLK | libc::F_OFD_SETLK | F_SETOWN_EX => takes(In),
        libc::F_SETLKW | libc::F_OFD_SETLKW => takes(In).may_wait(),
        F_GETOWN_EX => takes(out(8)),
        _ => return None,
    })
}

pub const FUTEX_LOCK_PI2: i32 = 13;

fn futex(operation: i32) -> Option<Signature> {
    Some(match operation & libc::FUTEX_CMD_MASK {
        libc::FUTEX_WAIT => Signature::new([In, Hex, Int, In]).waits(),
        libc::FUTEX_WAIT_BITSET => Signature::new([In, Hex, Int, In, Hex, Hex]).waits(),
        libc::FUTEX_WAKE => Signature::new([In, Hex, Int]),
        libc::FUTEX_WAKE_BITSET => Signature::new([In, Hex, Int, Hex, Hex, Hex]),
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => {
            Signature::new([In, Hex, Int, Int, In, Int])
        }
        libc::FUTEX_WAKE_OP => Signature::new([In, Hex, Int, Int, in_out(4), Hex]),
        libc::FUTEX_LOCK_PI | FUTEX_LOCK_PI2 => Signature::new([In, Hex, Int, In]).waits(),
        libc::FUTEX_TRYLOCK_PI | libc::FUTEX_UNLOCK_PI => Signature::new([In, Hex]),
        _ => return None,
    })
}

/// Left out are those that would change the runtime's own life: seccomp, the time-stamp counter,
/// system-call dispatch, the ban on writable code, and the memory map.
fn prctl(option: i32) -> Option<Argument> {
    use libc::*;
    Some(match option {
        PR_GET_PDEATHSIG | PR_GET_CHILD_SUBREAPER | PR_GET_TSC => out(4),
        PR_GET_NAME => out(16),
        PR_GET_TID_ADDRESS => out(8),
        PR_SET_NAME => Text,
        PR_SET_PDEATHSIG => Signal,
        PR_GET_DUMPABLE | PR_SET_DUMPABLE | PR_GET_KEEPCAPS | PR_SET_KEEPCAPS => Int,
        PR_GET_SECCOMP | PR_CAPBSET_READ | PR_CAPBSET_DROP | PR_CAP_AMBIENT => Int,
        PR_GET_SECUREBITS | PR_SET_SECUREBITS | PR_GET_TIMERSLACK | PR_SET_TIMERSLACK => Long,
        PR_SET_CHILD_SUBREAPER | PR_GET_NO_NEW_PRIVS | PR_SET_NO_NEW_PRIVS => Int,
        PR_GET_THP_DISABLE | PR_SET_THP_DISABLE | PR_SET_PTRACER | PR_SET_VMA => Long,
        PR_GET_TIMING | PR_MCE_KILL | PR_MCE_KILL_GET => Int,
        PR_GET_SPECULATION_CTRL | PR_SET_SPECULATION_CTRL => Int,
        PR_TASK_PERF_EVENTS_DISABLE | PR_TASK_PERF_EVENTS_ENABLE => Int,
        _ => return None,
    })
}

fn ipc_control(command: i32, status_size: u32) -> Option<Argument> {
    Some(match command {
        libc::IPC_STAT => out(status_size),
        libc::IPC_SET => In,
        libc::IPC_RMID => Hex,
        _ => return None,
    })
}

#[allow(unsafe_code)]
fn semaphore_control(set: i32, command: i32) -> Option<Argument> {
    Some(match command {
        libc::GETPID | libc::GETVAL | libc::GETNCNT | libc::GETZCNT | libc::SETVAL => Int,
        libc::SETALL => In,
        libc::GETALL => {
            // SAFETY: all zeros is a valid `semid_ds`, and the call only fills it in.
            let status = unsafe {
                let mut status: libc::semid_ds = std::mem::zeroed();
                libc::semctl(set, 0, libc::IPC_STAT, &raw mut status);
                status
            };
            out(2 * status.sem_nsems as u32)
        }
        _ => ipc_control(command, 104)?,
    })
}
