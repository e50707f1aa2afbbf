//! Everything that a thread may do between giving the baton up and getting it back. To add a kind
//! of wait, add a function here.
#![allow(unsafe_code)]

use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicU32, Ordering::Acquire};
use core::time::Duration;

use ttd_engine::host::{self, Errno};
use ttd_trace_format::Address;

use crate::handler::wait_in_kernel;
use crate::signals::{self, FAULTS, Recipient};
use crate::{OutputOrder, ThreadSlot, failure, futex};

/// Code that has yet to run, and needs no baton. The field is private, so the code is this file's.
#[must_use]
pub struct Work<F>(F);

impl<T, F: FnOnce() -> T> Work<F> {
    #[inline(always)]
    pub fn run(self) -> T {
        self.0()
    }
}

/// The guest's own system call. If it `may_wait`, a signal that is caught first gives
/// [`RESTART`](crate::RESTART). A write to a standard stream comes with `numbering`: the run's
/// order, and where to store the write's number in it.
///
/// # Safety
/// As for [`host::syscall`].
#[inline(always)]
pub unsafe fn guest_call(
    thread_slot: &ThreadSlot,
    number: i64,
    arguments: &[u64; 6],
    may_wait: bool,
    numbering: Option<(&OutputOrder, &mut u64)>,
) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    Work(
        #[inline(always)]
        move || {
            if let Some((order, _)) = numbering {
                order.lock();
            }
            // SAFETY: passed on to the caller.
            let result = unsafe {
                match may_wait {
                    true => wait_in_kernel(thread_slot, number, arguments),
                    false => host::syscall(number, *arguments),
                }
            };
            if let Some((order, place)) = numbering {
                if matches!(result, Ok(1..)) {
                    *place = order.next_number();
                }
                order.unlock();
            }
            result
        },
    )
}

#[inline]
pub fn sleep(time: Duration) -> Work<impl FnOnce()> {
    Work(move || {
        let time = [time.as_secs(), time.subsec_nanos().into()];
        // SAFETY: the call only reads the time.
        let _ = unsafe { host::syscall(libc::SYS_nanosleep, [time.as_ptr() as u64]) };
    })
}

/// As [`futex::wait`].
#[inline]
pub fn wait(word: &AtomicU32, value: u32, limit: Option<Duration>) -> Work<impl FnOnce()> {
    Work(move || futex::wait(word, value, limit))
}

/// Waits until the thread of `thread_slot` has exited, or has executed a program.
#[inline]
pub fn await_vacancy(thread_slot: &ThreadSlot) -> Work<impl FnOnce()> {
    Work(move || {
        while thread_slot.occupied.load(Acquire) != 0 {
            futex::wait(&thread_slot.occupied, 1, None);
        }
    })
}

/// How long to wait on one of the guest's futexes. Each address is null, or that of a `timespec`.
#[derive(Clone, Copy)]
pub enum FutexTimeout {
    After(Address),
    At(Address),
}

/// Waits while the guest's `word` holds `expected`. Of `flags`, only `FUTEX_PRIVATE_FLAG` and
/// `FUTEX_CLOCK_REALTIME` count.
#[inline]
pub fn wait_on_guest_futex(
    thread_slot: &ThreadSlot,
    word: Address,
    expected: u32,
    flags: i32,
    timeout: FutexTimeout,
) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    let (command, time, bits) = match timeout {
        FutexTimeout::After(time) => (libc::FUTEX_WAIT, time, 0),
        FutexTimeout::At(time) => (libc::FUTEX_WAIT_BITSET, time, u32::MAX),
    };
    let operation = command | flags & (libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
    let arguments = [word.0, operation as u64, expected.into(), time.0, 0, bits.into()];
    // SAFETY: neither command changes memory.
    Work(move || unsafe { wait_in_kernel(thread_slot, libc::SYS_futex, &arguments) })
}

/// Reads `source` once into `bytes`, and writes all that it got to `sink`, at `offset` if there is
/// one. Gives the number of bytes written.
#[inline]
pub fn read_then_write(
    thread_slot: &ThreadSlot,
    source: i32,
    bytes: &mut [u8],
    sink: i32,
    offset: Option<u64>,
) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    let write = if offset.is_some() { libc::SYS_pwrite64 } else { libc::SYS_write };
    let (source, sink) = (source as u64, sink as u64);
    // SAFETY: the first call fills no more than `bytes`, and the others only read it.
    Work(move || unsafe {
        let (at, room) = (bytes.as_mut_ptr() as u64, bytes.len() as u64);
        let length = wait_in_kernel(thread_slot, libc::SYS_read, &[source, at, room, 0, 0, 0])?;
        let mut done = 0;
        while done < length {
            match host::syscall(write, [sink, at + done, length - done, offset.unwrap_or(0) + done])
            {
                Ok(count) => done += count,
                Err(Errno(libc::EINTR | libc::EAGAIN)) => {
                    _ = host::syscall(libc::SYS_sched_yield, [])
                }
                Err(errno) if done == 0 => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(done)
    })
}

/// Makes a call again for as long as signals interrupt it.
///
/// # Safety
/// As for [`host::syscall`].
unsafe fn uninterrupted<const N: usize>(number: i64, arguments: [u64; N]) -> Result<u64, Errno> {
    loop {
        // SAFETY: passed on to the caller.
        match unsafe { host::syscall(number, arguments) } {
            Err(Errno(libc::EINTR)) => {}
            result => return result,
        }
    }
}

/// Opens a path with `O_PATH`, until the next `execve`.
pub fn open_path(path: &CStr) -> Work<impl FnOnce() -> Result<i32, Errno>> {
    let flags = (libc::O_PATH | libc::O_CLOEXEC) as u64;
    // SAFETY: the call only reads the path.
    Work(move || unsafe {
        uninterrupted(libc::SYS_open, [path.as_ptr() as u64, flags]).map(|number| number as i32)
    })
}

/// The descriptor must be the guest's.
pub fn close(descriptor: i32) -> Work<impl FnOnce()> {
    // SAFETY: the call touches no memory.
    Work(move || _ = unsafe { host::syscall(libc::SYS_close, [descriptor as u64]) })
}

/// Whether a file is on a FUSE file system, whose server is asked. Only such a one fails to answer.
pub fn is_on_fuse(descriptor: i32) -> Work<impl FnOnce() -> bool> {
    Work(move || {
        // A `struct statfs`, which begins with the type.
        let mut status = [0i64; 15];
        let arguments = [descriptor as u64, status.as_mut_ptr() as u64];
        // SAFETY: the call only fills in the status.
        match unsafe { uninterrupted(libc::SYS_fstatfs, arguments) } {
            Ok(_) => status[0] == 0x6573_5546,
            Err(errno) => errno != Errno(libc::EBADF),
        }
    })
}

/// Copies a file from its start, and gives the number of bytes. It stops once that is above `most`.
pub fn copy_file(source: i32, sink: i32, most: u64) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    Work(move || {
        let mut done = 0u64;
        while done <= most {
            let arguments = [sink as u64, source as u64, &raw mut done as u64, most];
            // SAFETY: the call only moves the offset on.
            if unsafe { uninterrupted(libc::SYS_sendfile, arguments) }? == 0 {
                break;
            }
        }
        Ok(done)
    })
}

/// `execve`, under the signal mask `mask`. If it fails, all signals but faults are left blocked.
#[inline]
pub fn execute(
    path: &CStr,
    arguments: *const *const c_char,
    environment: *const *const c_char,
    mask: u64,
) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    let lists = [arguments as u64, environment as u64];
    Work(move || {
        let arguments = [path.as_ptr() as u64, lists[0], lists[1]];
        host::set_signal_mask(mask);
        // SAFETY: it only reads its arguments, and either fails or replaces everything.
        let result = unsafe { host::syscall(libc::SYS_execve, arguments) };
        host::set_signal_mask(!FAULTS);
        result
    })
}

#[inline]
pub fn send_signal(recipient: Recipient, signal: i32) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    Work(move || signals::send(recipient, signal))
}

/// As [`signals::die_of`].
#[inline]
pub fn die_of(signal: i32) -> Work<impl FnOnce()> {
    Work(move || signals::die_of(signal))
}

/// `exit`, or with `whole_process` `exit_group`.
#[inline]
pub fn exit(status: u8, whole_process: bool) -> Work<impl FnOnce()> {
    let number = if whole_process { libc::SYS_exit_group } else { libc::SYS_exit };
    Work(move || {
        loop {
            // SAFETY: nothing runs after it on this thread, whose task is freed once it is gone.
            let _ = unsafe { host::syscall(number, [status.into()]) };
        }
    })
}

/// Ends the process with [`failure::RECORDER_FAILED`], once the reason has been logged.
#[inline]
pub fn exit_as_failed() -> Work<impl FnOnce()> {
    Work(|| host::exit(failure::RECORDER_FAILED))
}
