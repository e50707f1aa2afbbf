//! How much the kernel may read through an [`Argument::In`](super::Argument::In).

use syscalls::Sysno;

/// No structure of a fixed size is longer.
const STRUCTURE: u64 = 512;
const PAGE: u64 = 4096;
/// The kernel refuses any longer array or message that is counted here.
const LONGEST: u64 = 64 << 20;

/// At least as many bytes as the kernel reads through argument `index`. `None` if what counts is
/// the address itself, as for a futex.
pub fn most_read(call: Sysno, index: usize, arguments: &[u64; 6]) -> Option<u64> {
    use Sysno::*;
    let count = |index: usize| u64::from(arguments[index] as u32);
    let length = match (call, index) {
        (futex, 0 | 4) | (get_mempolicy, _) => return None,
        (msync | mlock | mlock2 | munlock | mincore | mbind | set_mempolicy_home_node, 0) => {
            return None;
        }
        (futex | nanosleep | clock_nanosleep, _) => return Some(16),
        (setxattr | lsetxattr | fsetxattr | setsockopt | fsconfig, _) | (mq_timedsend, 1) => {
            count(index + 1)
        }
        (openat2 | mount_setattr | setxattrat | mount | statmount | listmount, _) => PAGE,
        (mbind | set_mempolicy | migrate_pages, _) => PAGE,
        (msgsnd, _) => 8 + count(2),
        (semop | semtimedop, 1) => 6 * count(2),
        // A value for each of the most semaphores that a set can have.
        (semctl, _) => 2 << 15,
        (setgroups, _) => 4 * count(0),
        (sched_setaffinity, _) => count(1),
        (move_pages, _) => 8 * count(1),
        (process_vm_readv | process_vm_writev, _) => 16 * count(4),
        // A request holds the size of its structure, after which `RNDADDENTROPY` has its bytes.
        (ioctl, _) => (count(1) >> 16 & 0x3fff) + PAGE,
        _ => 0,
    };
    Some(length.clamp(STRUCTURE, LONGEST))
}
