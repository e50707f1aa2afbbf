//! The calls in which one argument, the request, says what the others mean.

use syscalls::Sysno;

use super::Argument::{self, Descriptor as Fd, *};
use super::Size::*;
use super::{Signature, in_out, ioctl, out};

pub(super) fn signature(call: Sysno, arguments: &[u64; 6]) -> Option<Signature> {
    let request = |index: usize| arguments[index] as i32;
    Some(match call {
        Sysno::ioctl => Signature::new([Fd, Hex, ioctl::argument(arguments[1] as u32)?]).may_wait(),
        Sysno::fcntl => fcntl(request(1))?,
        Sysno::futex => futex(request(1))?,
        Sysno::prctl => Signature::new([Int, prctl(request(0))?, Hex, Hex, Hex]),
        Sysno::getsockopt => {
            Signature::new([Fd, Int, Int, option_to_get(request(1), request(2))?, in_out(4)])
        }
        Sysno::setsockopt => {
            Signature::new([Fd, Int, Int, option_to_set(request(1), request(2))?, Int])
        }
        Sysno::shmctl => Signature::new([Int, Int, segment_control(request(1))?]),
        Sysno::msgctl => Signature::new([Int, Int, queue_control(request(1))?]),
        Sysno::semctl => Signature::new([Int, Int, Int, semaphore_control(request(2))?]),
        // Only the three that read the log return a length that they wrote.
        Sysno::syslog => match request(0) {
            2..=4 => Signature::new([Int, Out(Returned(2, 1)), Int]).may_wait(),
            _ => Signature::new([Int, Hex, Int]),
        },
        Sysno::get_mempolicy => {
            let mask = out((arguments[2].min(1 << 15) as u32).saturating_sub(1).div_ceil(64) * 8);
            Signature::new([in_out(4), mask, Long, In, Hex])
        }
        // -1 only asks.
        Sysno::personality if request(0) == -1 || request(0) & libc::READ_IMPLIES_EXEC == 0 => {
            Signature::new([Hex])
        }
        _ => return None,
    })
}

const SOL_RDS: i32 = 276;
const SOL_MPTCP: i32 = 284;

/// Left out are the options that write beyond their value, as through a pointer within it.
fn option_to_get(level: i32, option: i32) -> Option<Argument> {
    const EBT_SO_GET_ENTRIES: i32 = 129;
    const EBT_SO_GET_INIT_ENTRIES: i32 = 131;
    const MPTCP_FULL_INFO: i32 = 4;
    const TCP_AO_GET_KEYS: i32 = 41;
    match (level, option) {
        // Its length counts instructions.
        (libc::SOL_SOCKET, libc::SO_GET_FILTER) => {
            Some(InOut(Listed { within: 4, at: 0, header: 0, unit: 8 }))
        }
        // The kernel goes by the number of sources in these, whatever the length.
        (libc::SOL_IP, libc::IP_MSFILTER) => {
            Some(InOut(Listed { within: 3, at: 12, header: 16, unit: 4 }))
        }
        (libc::SOL_IP | libc::SOL_IPV6, libc::MCAST_MSFILTER) => {
            Some(InOut(Listed { within: 3, at: 140, header: 144, unit: 128 }))
        }
        (libc::SOL_TCP, libc::TCP_ZEROCOPY_RECEIVE | TCP_AO_GET_KEYS)
        | (libc::SOL_IP, EBT_SO_GET_ENTRIES | EBT_SO_GET_INIT_ENTRIES)
        | (SOL_MPTCP, MPTCP_FULL_INFO) => None,
        _ => Some(InOut(Stored(4))),
    }
}

/// Left out are the options that replace a firewall's table, which write the old one's counters,
/// and those that give the kernel memory to write later.
fn option_to_set(level: i32, option: i32) -> Option<Argument> {
    const IPT_SO_SET_REPLACE: i32 = 64;
    const ARPT_SO_SET_REPLACE: i32 = 96;
    const EBT_SO_SET_ENTRIES: i32 = 128;
    const RDS_GET_MR: i32 = 2;
    const RDS_GET_MR_FOR_DEST: i32 = 7;
    match (level, option) {
        (libc::SOL_IP | libc::SOL_IPV6, IPT_SO_SET_REPLACE)
        | (libc::SOL_IP, ARPT_SO_SET_REPLACE | EBT_SO_SET_ENTRIES)
        | (libc::SOL_XDP, libc::XDP_UMEM_REG)
        | (SOL_RDS, RDS_GET_MR | RDS_GET_MR_FOR_DEST) => None,
        // It gives back the label that it chose.
        (libc::SOL_IPV6, libc::IPV6_FLOWLABEL_MGR) => Some(in_out(32)),
        _ => Some(In),
    }
}

fn fcntl(command: i32) -> Option<Signature> {
    const LOCK: u32 = 32;
    const F_SETSIG: i32 = 10;
    const F_GETSIG: i32 = 11;
    const F_SETOWN_EX: i32 = 15;
    const F_GETOWN_EX: i32 = 16;
    const F_DUPFD_QUERY: i32 = 1027;
    const F_CREATED_QUERY: i32 = 1028;
    const F_GET_RW_HINT: i32 = 1035;
    const F_SET_RW_HINT: i32 = 1036;
    let takes = |argument| Signature::new([Fd, Int, argument]);
    Some(match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => takes(Int).opens(),
        libc::F_GETFD | libc::F_GETFL | libc::F_GETOWN | F_GETSIG => Signature::new([Fd, Int]),
        libc::F_GETLEASE | libc::F_GETPIPE_SZ | libc::F_GET_SEALS => Signature::new([Fd, Int]),
        F_CREATED_QUERY => takes(Int),
        libc::F_SETFD | libc::F_SETFL | libc::F_NOTIFY | libc::F_ADD_SEALS => takes(Hex),
        libc::F_SETOWN | F_SETSIG | libc::F_SETLEASE | libc::F_SETPIPE_SZ | F_DUPFD_QUERY => {
            takes(Int)
        }
        libc::F_GETLK | libc::F_OFD_GETLK => takes(in_out(LOCK)),
        libc::F_SETLK | libc::F_OFD_SETLK | F_SETOWN_EX | F_SET_RW_HINT => takes(In),
        libc::F_SETLKW | libc::F_OFD_SETLKW => takes(In).may_wait(),
        F_GETOWN_EX | F_GET_RW_HINT => takes(out(8)),
        _ => return None,
    })
}

pub const FUTEX_LOCK_PI2: i32 = 13;
pub const PR_GET_AUXV: i32 = 0x4155_5856;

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
/// system-call dispatch, the ban on writable code, and the memory map. So is [`PR_GET_AUXV`], which
/// would describe the runtime.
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
        PR_GET_TIMING | PR_MCE_KILL | PR_MCE_KILL_GET | PR_GET_MDWE => Int,
        PR_GET_MEMORY_MERGE | PR_SET_MEMORY_MERGE => Int,
        PR_GET_SPECULATION_CTRL | PR_SET_SPECULATION_CTRL => Int,
        PR_TASK_PERF_EVENTS_DISABLE | PR_TASK_PERF_EVENTS_ENABLE => Int,
        _ => return None,
    })
}

fn segment_control(command: i32) -> Option<Argument> {
    const SHM_STAT: i32 = 13;
    const SHM_INFO: i32 = 14;
    const SHM_STAT_ANY: i32 = 15;
    Some(match command {
        libc::IPC_STAT | SHM_STAT | SHM_STAT_ANY => out(112),
        libc::IPC_INFO => out(72),
        SHM_INFO => out(48),
        libc::IPC_SET => In,
        libc::IPC_RMID | libc::SHM_LOCK | libc::SHM_UNLOCK => Hex,
        _ => return None,
    })
}

fn queue_control(command: i32) -> Option<Argument> {
    const MSG_STAT_ANY: i32 = 13;
    Some(match command {
        libc::IPC_STAT | libc::MSG_STAT | MSG_STAT_ANY => out(120),
        libc::IPC_INFO | libc::MSG_INFO => out(32),
        libc::IPC_SET => In,
        libc::IPC_RMID => Hex,
        _ => return None,
    })
}

fn semaphore_control(command: i32) -> Option<Argument> {
    Some(match command {
        libc::IPC_STAT | libc::SEM_STAT | libc::SEM_STAT_ANY => out(104),
        libc::IPC_INFO | libc::SEM_INFO => out(40),
        libc::GETALL => Out(PerSemaphore),
        libc::IPC_SET | libc::SETALL => In,
        libc::GETPID | libc::GETVAL | libc::GETNCNT | libc::GETZCNT | libc::SETVAL => Int,
        libc::IPC_RMID => Hex,
        _ => return None,
    })
}
