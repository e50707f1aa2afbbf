//! Ends a process that serves a FUSE file system, if the baton's holder waits for that file system.
//! The thread that is to answer then waits for the baton, and neither would ever go on.
#![allow(unsafe_code)]

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ttd_engine::host;

use crate::{ThreadSlot, failure};

/// The major and minor numbers of `/dev/fuse`.
const DEVICE: (u32, u32) = (10, 229);
/// A thread in line gives up once it has found the same holder so many times, which takes 5 seconds.
const MOST_LOOKS: u32 = 500;
/// The kernel's default for the highest limit on descriptors.
const MOST_DESCRIPTORS: i32 = 1 << 20;

static IS_SERVER: AtomicBool = AtomicBool::new(false);

/// Whether this process has had `/dev/fuse` open, so that any call on a file may wait for one of
/// its own threads.
#[inline]
pub fn is_server() -> bool {
    IS_SERVER.load(Relaxed)
}

pub fn note_device_opened() {
    IS_SERVER.store(true, Relaxed);
}

/// What the kernel already knows of an open file. `fstat` might ask the file's server.
pub fn cached_status(descriptor: i32) -> Option<libc::statx> {
    let flags = (libc::AT_EMPTY_PATH | libc::AT_STATX_DONT_SYNC) as u64;
    // SAFETY: all zeros is a valid status, and the call only reads the path and fills that in.
    unsafe {
        let mut status: libc::statx = core::mem::zeroed();
        let (path, wanted) = (c"".as_ptr() as u64, libc::STATX_BASIC_STATS.into());
        let arguments = [descriptor as u64, path, flags, wanted, &raw mut status as u64];
        host::syscall(libc::SYS_statx, arguments).ok().map(|_| status)
    }
}

pub fn is_device(descriptor: i32) -> bool {
    cached_status(descriptor).is_some_and(|status| {
        u32::from(status.stx_mode) & libc::S_IFMT == libc::S_IFCHR
            && (status.stx_rdev_major, status.stx_rdev_minor) == DEVICE
    })
}

/// Not even SIGKILL ends a thread whose request the server has read, but the closing of the device
/// fails that request.
fn close_devices() {
    for descriptor in (0..MOST_DESCRIPTORS).filter(|it| is_device(*it)) {
        // SAFETY: it is the guest's descriptor, and the call touches no memory.
        let _ = unsafe { host::syscall(libc::SYS_close, [descriptor as u64]) };
    }
}

/// What one thread has seen of the holder during one wait in line.
#[derive(Default)]
pub(crate) struct HolderWatch {
    holder: usize,
    looks: u32,
}

impl HolderWatch {
    /// Looks are counted and not timed, as the process may be stopped for long.
    pub(crate) fn look(&mut self, holder: *const ThreadSlot) {
        if core::mem::replace(&mut self.holder, holder.addr()) != holder.addr() {
            self.looks = 0;
        }
        self.looks += 1;
        if self.looks == MOST_LOOKS {
            failure::report(failure::Cause::WaitsForOwnFuse);
            close_devices();
            host::exit(failure::RECORDER_FAILED);
        }
    }
}
