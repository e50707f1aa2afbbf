//! System calls that ask for, or set, what the kernel keeps for this process and its threads.

use std::sync::atomic::AtomicU64;

use ttd_engine::host::{self, Errno};
use ttd_trace_format::{Address, Span};

use crate::link::{Limit, SharedState};

/// The kernel always gives up to 256 bytes in full.
#[inline]
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: the call fills no more than the array.
    let _ = unsafe { host::syscall(libc::SYS_getrandom, [bytes.as_mut_ptr() as u64, N as u64]) };
    bytes
}

/// Seconds and nanoseconds. It goes through libc, whose vDSO is several times quicker than the kernel.
#[inline]
pub fn read_clock(clock: i32) -> Result<[u64; 2], Errno> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call only fills in `time`.
    if unsafe { libc::clock_gettime(clock, &raw mut time) } != 0 {
        return Err(std::io::Error::last_os_error().into());
    }
    Ok([time.tv_sec as u64, time.tv_nsec as u64])
}

/// An entry of the runtime's own auxiliary vector, or zero.
#[inline]
pub fn auxiliary_value(key: u64) -> u64 {
    // SAFETY: `getauxval` only reads.
    unsafe { libc::getauxval(key) }
}

/// Sets a real limit of this process if `new` is given, and returns the one before.
#[inline]
pub fn real_limit(resource: u32, new: Option<Limit>) -> Result<Limit, Errno> {
    let new = new.map(|limit| [limit.soft, limit.hard]);
    let mut old = [0u64; 2];
    let new = new.as_ref().map_or(0, |new| new.as_ptr() as u64);
    // SAFETY: both pointers are null or to a `struct rlimit`.
    unsafe {
        host::syscall(libc::SYS_prlimit64, [0, resource.into(), new, old.as_mut_ptr() as u64])
    }?;
    Ok(Limit { soft: old[0], hard: old[1] })
}

#[inline]
pub fn may_raise_limits() -> bool {
    const VERSION_3: u32 = 0x2008_0522;
    const CAP_SYS_RESOURCE: u32 = 24;
    let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: the two arrays are the structures that the call fills.
    let _ = unsafe {
        host::syscall(libc::SYS_capget, [header.as_mut_ptr() as u64, sets.as_mut_ptr() as u64])
    };
    sets[0] >> CAP_SYS_RESOURCE & 1 == 1
}

/// `rt_sigpending`, for a set of `size` bytes.
#[inline]
pub fn pending_signals(size: u64) -> Result<u64, Errno> {
    let mut pending = 0u64;
    // SAFETY: the call writes at most one word, or fails.
    unsafe { host::syscall(libc::SYS_rt_sigpending, [&raw mut pending as u64, size]) }?;
    Ok(pending)
}

#[inline]
pub fn alarm_is_set() -> bool {
    let mut timer = [0u64; 4];
    // SAFETY: the call only fills in a `struct itimerval`.
    let _ = unsafe {
        host::syscall(libc::SYS_getitimer, [libc::ITIMER_REAL as u64, timer.as_mut_ptr() as u64])
    };
    timer[2..] != [0, 0]
}

/// Zero if there is no such set.
#[inline]
pub fn count_semaphores(set: u64) -> u64 {
    // SAFETY: all zeros is a valid `semid_ds`, and the call only fills it in.
    unsafe {
        let mut status: libc::semid_ds = std::mem::zeroed();
        let arguments = [set, 0, libc::IPC_STAT as u64, &raw mut status as u64];
        host::syscall(libc::SYS_semctl, arguments).map_or(0, |_| status.sem_nsems)
    }
}

#[inline]
pub fn thread_exists(thread: u32) -> bool {
    // SAFETY: the call touches no memory.
    unsafe { host::syscall(libc::SYS_sched_getscheduler, [thread.into()]) }.is_ok()
}

#[inline]
pub fn yield_processor() {
    // SAFETY: the call touches no memory.
    let _ = unsafe { host::syscall(libc::SYS_sched_yield, []) };
}

/// Gives the kernel the calling thread's `robust_list_head`.
#[inline]
pub fn set_robust_list(head: &'static [AtomicU64; 3]) -> Result<(), Errno> {
    let arguments = [head.as_ptr() as u64, size_of_val(head) as u64];
    // SAFETY: the head is never unmapped. When the thread dies, the kernel changes only those words
    // on the list that hold the thread's id.
    unsafe { host::syscall(libc::SYS_set_robust_list, arguments) }.map(drop)
}

#[inline]
pub fn kernel_knows_execveat_flags(flags: i32) -> bool {
    let nothing = [u64::MAX, c"none".as_ptr() as u64, 0, 0, flags as u64];
    // SAFETY: there is no such folder, so nothing is executed.
    unsafe { host::syscall(libc::SYS_execveat, nothing) != Err(Errno(libc::EINVAL)) }
}

/// Sets the name that `ps` shows, of which the kernel keeps 15 bytes.
#[inline]
pub fn set_name(name: &[u8]) {
    let (mut short, length) = ([0u8; 16], name.len().min(15));
    short[..length].copy_from_slice(&name[..length]);
    let arguments = [libc::PR_SET_NAME as u64, short.as_ptr() as u64];
    // SAFETY: the call only reads the name.
    let _ = unsafe { host::syscall(libc::SYS_prctl, arguments) };
}

/// Sets the addresses that `/proc` shows. The call sets the heap's too, so it is given those that the
/// runtime's own allocator has.
pub fn show_layout(
    code: Address,
    stack: Address,
    arguments: Span,
    environment: Span,
    heap_start: impl FnOnce() -> Option<u64>,
) {
    // This allocates, which may move the break, so it comes first.
    let Some(heap_start) = heap_start() else { return };
    // SAFETY: with no address, the call only reports the break.
    let Ok(heap) = (unsafe { host::syscall(libc::SYS_brk, [0]) }) else { return };
    let (code, no_new_executable) = (code.0, u64::from(u32::MAX) << 32);
    let map = [
        code,
        code + 1,
        code,
        code,
        heap_start,
        heap,
        stack.0,
        arguments.start.0,
        arguments.end().0,
        environment.start.0,
        environment.end().0,
        0,
        no_new_executable,
    ];
    let (option, what) = (libc::PR_SET_MM as u64, libc::PR_SET_MM_MAP as u64);
    let arguments = [option, what, map.as_ptr() as u64, size_of_val(&map) as u64];
    // SAFETY: the call only reads the map. The break stays where it is, and the other addresses are
    // only ever shown.
    let _ = unsafe { host::syscall(libc::SYS_prctl, arguments) };
}

/// Chooses where this process notes that its recording has failed.
#[inline]
pub fn report_failure_to(shared_state: &SharedState) {
    // SAFETY: the shared state stays mapped until another is given; see the table in `raw`.
    unsafe { ttd_without_baton::failure::report_to(&shared_state.failures) }
}
