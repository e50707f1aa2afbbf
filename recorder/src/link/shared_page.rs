//! Memory shared between processes.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use nix::sys::memfd::{MFdFlags, memfd_create};
use ttd_engine::host;
use ttd_trace_format::{Address, Span};

pub struct SharedPages(pub Span);

impl SharedPages {
    pub fn create(length: u64) -> io::Result<OwnedFd> {
        let descriptor = memfd_create(c"ttd", MFdFlags::MFD_CLOEXEC)?;
        nix::unistd::ftruncate(&descriptor, length as i64)?;
        Ok(descriptor)
    }

    pub fn map(descriptor: BorrowedFd<'_>) -> io::Result<Self> {
        let length = nix::sys::stat::fstat(descriptor)?.st_size as u64;
        let (anywhere, read_write) =
            (Span::new(Address(0), length), libc::PROT_READ | libc::PROT_WRITE);
        // SAFETY: nothing is replaced.
        let start = unsafe {
            host::map(anywhere, read_write, libc::MAP_SHARED, descriptor.as_raw_fd(), 0)
        }?;
        Ok(Self(Span::new(start, length)))
    }

    /// # Safety
    /// `T` must consist of atomics, and fit.
    pub unsafe fn header<T>(&self) -> &T {
        // SAFETY: the memory is mapped and page-aligned, and any bytes are valid atomics.
        unsafe { &*(self.0.start.0 as *const T) }
    }
}

impl Drop for SharedPages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's, and nothing borrowed from it remains.
        let _ = unsafe { host::unmap(self.0) };
    }
}
