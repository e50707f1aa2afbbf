//! System calls on descriptors, by number. A number that is not open gives `EBADF`.

use std::fs::File;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::os::fd::{FromRawFd, RawFd};

use ttd_engine::host::{self, Errno};

/// Only for the commands that take a number, and close nothing.
#[inline]
fn fcntl(descriptor: RawFd, command: i32, argument: u64) -> Result<u64, Errno> {
    // SAFETY: the commands used in this file touch no memory.
    unsafe { host::syscall(libc::SYS_fcntl, [descriptor as u64, command as u64, argument]) }
}

/// Copies a descriptor to the lowest free number from `floor` on. The copy survives `execve`.
#[inline]
pub fn duplicate(descriptor: RawFd, floor: RawFd) -> Result<RawFd, Errno> {
    fcntl(descriptor, libc::F_DUPFD, floor as u64).map(|copy| copy as RawFd)
}

/// As [`duplicate`], but `execve` closes the copy.
#[inline]
pub fn duplicate_until_exec(descriptor: RawFd, floor: RawFd) -> Result<RawFd, Errno> {
    fcntl(descriptor, libc::F_DUPFD_CLOEXEC, floor as u64).map(|copy| copy as RawFd)
}

#[inline]
pub fn closes_on_exec(descriptor: RawFd) -> Result<bool, Errno> {
    fcntl(descriptor, libc::F_GETFD, 0).map(|flags| flags != 0)
}

#[inline]
pub fn set_close_on_exec(descriptor: RawFd) {
    let _ = fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC as u64);
}

/// The access mode, and flags such as `O_DIRECT`.
#[inline]
pub fn status_flags(descriptor: RawFd) -> Result<u64, Errno> {
    fcntl(descriptor, libc::F_GETFL, 0)
}

#[inline]
pub fn set_status_flags(descriptor: RawFd, flags: i32) {
    let _ = fcntl(descriptor, libc::F_SETFL, flags as u64);
}

/// Has the kernel send this process `signal` at any news on a descriptor that has `O_ASYNC`.
#[inline]
pub fn set_async_signal(descriptor: RawFd, signal: i32) {
    const F_SETSIG: i32 = 10;
    let _ = fcntl(descriptor, libc::F_SETOWN, std::process::id().into());
    let _ = fcntl(descriptor, F_SETSIG, signal as u64);
}

#[inline]
pub fn set_pipe_size(pipe: RawFd, bytes: u64) {
    let _ = fcntl(pipe, libc::F_SETPIPE_SZ, bytes);
}

/// The first two arguments of the `socket` call that made it. One that cannot be read is zero.
#[inline]
pub fn socket_domain_and_type(socket: RawFd) -> [i32; 2] {
    [libc::SO_DOMAIN, libc::SO_TYPE].map(|option| {
        let (mut value, mut length) = (0i32, 4u32);
        let [socket, level, option] = [socket, libc::SOL_SOCKET, option].map(|it| it as u64);
        let arguments = [socket, level, option, &raw mut value as u64, &raw mut length as u64];
        // SAFETY: the call only fills in the two variables.
        let _ = unsafe { host::syscall(libc::SYS_getsockopt, arguments) };
        value
    })
}

/// A file that does not close its descriptor. The number must not be negative.
#[inline]
pub fn borrow_file(descriptor: RawFd) -> impl Deref<Target = File> {
    // SAFETY: the file cannot be taken out of the result, so it is never dropped.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

#[inline]
pub fn close(descriptor: RawFd) {
    // SAFETY: no Rust value owns it; see the table in `raw`.
    let _ = unsafe { host::syscall(libc::SYS_close, [descriptor as u64]) };
}

#[inline]
pub fn close_range(first: u32, last: u32, flags: u64) -> Result<u64, Errno> {
    // SAFETY: as for `close`.
    unsafe { host::syscall(libc::SYS_close_range, [first.into(), last.into(), flags]) }
}

/// Makes `descriptor` a copy of `with`.
#[inline]
pub fn replace(descriptor: RawFd, with: RawFd, closes_on_exec: bool) -> Result<(), Errno> {
    let flags = if closes_on_exec { libc::O_CLOEXEC as u64 } else { 0 };
    // SAFETY: as for `close`.
    unsafe { host::syscall(libc::SYS_dup3, [with as u64, descriptor as u64, flags]) }.map(drop)
}

#[inline]
pub fn seek(file: RawFd, offset: u64, whence: i32) -> Result<u64, Errno> {
    // SAFETY: the call touches no memory.
    unsafe { host::syscall(libc::SYS_lseek, [file as u64, offset, whence as u64]) }
}

#[inline]
pub fn read_at(file: RawFd, bytes: &mut [u8], offset: u64) -> Result<u64, Errno> {
    let arguments = [file as u64, bytes.as_mut_ptr() as u64, bytes.len() as u64, offset];
    // SAFETY: the call fills no more than `bytes`.
    unsafe { host::syscall(libc::SYS_pread64, arguments) }
}

#[inline]
pub fn write_at(file: RawFd, bytes: &[u8], offset: u64) -> Result<u64, Errno> {
    let arguments = [file as u64, bytes.as_ptr() as u64, bytes.len() as u64, offset];
    // SAFETY: the call only reads `bytes`. For a `/proc/PID/mem`, see the table in `raw`.
    unsafe { host::syscall(libc::SYS_pwrite64, arguments) }
}

/// `getdents64`.
#[inline]
pub fn read_entries(folder: RawFd, entries: &mut [u8]) -> Result<usize, Errno> {
    let arguments = [folder as u64, entries.as_mut_ptr() as u64, entries.len() as u64];
    // SAFETY: the call fills no more than `entries`.
    unsafe { host::syscall(libc::SYS_getdents64, arguments) }.map(|length| length as usize)
}

/// Copies from one pipe to another without waiting, and leaves the first as it was.
#[inline]
pub fn tee(source: RawFd, sink: RawFd, length: u64) -> Result<u64, Errno> {
    let arguments = [source as u64, sink as u64, length, libc::SPLICE_F_NONBLOCK.into()];
    // SAFETY: the call touches no memory.
    unsafe { host::syscall(libc::SYS_tee, arguments) }
}

/// False only if `poll` finds at once that there is nothing to report.
#[inline]
pub fn is_ready(descriptor: RawFd, events: i16) -> bool {
    let mut entry = libc::pollfd { fd: descriptor, events, revents: 0 };
    // SAFETY: the call only fills in the entry.
    unsafe { host::syscall(libc::SYS_poll, [&raw mut entry as u64, 1, 0]) != Ok(0) }
}
