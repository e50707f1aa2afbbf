//! System calls that change the address space. Those that take a span rely on their caller to name
//! no memory of the runtime's own; see the table in [`super`].

use std::os::fd::RawFd;

use ttd_engine::RESERVED;
use ttd_engine::host::{self, Errno};
use ttd_trace_format::{Address, PAGE_SIZE, Span};

/// Only the engine's part of the runtime's memory is at known addresses.
#[inline]
#[track_caller]
fn check(span: Span) {
    debug_assert!(!span.overlaps(RESERVED), "a change to the engine's memory at {}", span.start);
}

/// Maps wherever the kernel likes, and so replaces nothing.
#[inline]
pub fn map_anywhere(
    length: u64,
    protection: i32,
    flags: i32,
    descriptor: RawFd,
    offset: u64,
) -> Result<Span, Errno> {
    let (anywhere, flags) = (Span::new(Address(0), length), flags & !libc::MAP_FIXED);
    // SAFETY: nothing is replaced.
    let start = unsafe { host::map(anywhere, protection, flags, descriptor, offset) }?;
    Ok(Span::new(start, length))
}

/// Maps exactly at `span`, and replaces what is there.
#[inline]
pub fn map_over(
    span: Span,
    protection: i32,
    flags: i32,
    descriptor: RawFd,
    offset: u64,
) -> Result<(), Errno> {
    check(span);
    // SAFETY: the span holds no Rust value.
    unsafe { host::map(span, protection, flags | libc::MAP_FIXED, descriptor, offset) }.map(drop)
}

#[inline]
pub fn unmap(span: Span) -> Result<(), Errno> {
    check(span);
    // SAFETY: the span holds no Rust value.
    unsafe { host::unmap(span) }
}

#[inline]
pub fn protect(span: Span, protection: i32) -> Result<(), Errno> {
    check(span);
    // SAFETY: the span holds no Rust value.
    unsafe { host::protect(span, protection) }
}

#[inline]
pub fn advise(span: Span, advice: i32) -> Result<(), Errno> {
    check(span);
    // SAFETY: the span holds no Rust value.
    unsafe { host::advise(span, advice) }
}

/// Moves or resizes the mapping at `from` so that it becomes `to`, and replaces what was there.
#[inline]
pub fn remap(from: Span, to: Span) -> Result<(), Errno> {
    check(from);
    check(to);
    // SAFETY: neither span holds a Rust value.
    unsafe { host::remap(from, to) }
}

/// As [`remap`], for pages that may be several mappings to the kernel.
#[inline]
pub fn move_pages(span: Span, to: Address) -> Result<(), Errno> {
    check(span);
    check(Span::new(to, span.length));
    // SAFETY: neither span holds a Rust value.
    unsafe { host::move_pages(span, to) }
}

#[inline]
pub fn forbid_huge_pages(span: Span) {
    // SAFETY: this advice changes no contents.
    let _ = unsafe { host::advise(span, libc::MADV_NOHUGEPAGE) };
}

/// Whether the kernel has nothing mapped at some page of `span`.
#[inline]
pub fn has_hole(span: Span) -> bool {
    let arguments = [span.start.0, span.length, libc::MS_ASYNC as u64];
    // SAFETY: with this flag the call only looks for holes.
    unsafe { host::syscall(libc::SYS_msync, arguments) == Err(Errno(libc::ENOMEM)) }
}

/// Attaches a System V segment wherever the kernel likes.
#[inline]
pub fn attach_segment(id: u64, is_read_only: bool) -> Result<Span, Errno> {
    let flags = if is_read_only { libc::SHM_RDONLY as u64 } else { 0 };
    // SAFETY: all zeros is a valid `shmid_ds`, which the first call fills. The second replaces
    // nothing.
    unsafe {
        let mut status: libc::shmid_ds = std::mem::zeroed();
        host::syscall(libc::SYS_shmctl, [id, libc::IPC_STAT as u64, &raw mut status as u64])?;
        let start = host::syscall(libc::SYS_shmat, [id, 0, flags])?;
        Ok(Span::new(Address(start), status.shm_segsz as u64).pages())
    }
}

/// Zeroed pages that are used only by address, and are unmapped when this is dropped.
pub struct Area(Span);

impl Area {
    #[inline]
    pub fn allocate(length: u64) -> Result<Self, Errno> {
        host::allocate(length).map(Self)
    }

    #[inline]
    pub fn span(&self) -> Span {
        self.0
    }

    /// Makes the last page inaccessible, and returns its start. The length must be whole pages.
    #[inline]
    pub fn guard_last_page(&self) -> Result<Address, Errno> {
        let guard = Span::new(self.0.end() - PAGE_SIZE, PAGE_SIZE);
        // SAFETY: the page is this value's, for the kernel refuses a start that is not aligned.
        unsafe { host::protect(guard, libc::PROT_NONE) }.map(|()| guard.start)
    }
}

impl Drop for Area {
    fn drop(&mut self) {
        // SAFETY: the pages are this value's, and it gives out no reference to them.
        let _ = unsafe { host::unmap(self.0) };
    }
}
