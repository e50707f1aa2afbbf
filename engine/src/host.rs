//! Raw system calls. They touch no thread-local state, not even `errno`, so they are safe in a
//! signal handler and while the guest's FS base is loaded.
#![allow(unsafe_code)]

use std::arch::asm;
use std::{fmt, io};

use ttd_trace_format::{Address, PAGE_SIZE, Protection, Span};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub i32);

impl Errno {
    /// Splits the kernel's return value.
    #[inline]
    pub fn check(result: i64) -> Result<u64, Self> {
        if (-4095..0).contains(&result) { Err(Self(-result as i32)) } else { Ok(result as u64) }
    }

    /// The reverse of [`Self::check`].
    #[inline]
    pub fn encode(result: Result<u64, Self>) -> i64 {
        result.map_or_else(|errno| -i64::from(errno.0), |value| value as i64)
    }
}

impl From<Errno> for io::Error {
    fn from(errno: Errno) -> Self {
        Self::from_raw_os_error(errno.0)
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(libc::EIO))
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = io::Error::from(*self).to_string();
        f.write_str(text.split(" (os error").next().unwrap_or(&text))
    }
}

impl std::error::Error for Errno {}

/// Makes a system call with up to six arguments.
///
/// # Safety
/// The call must not disturb memory or descriptors that Rust code owns.
#[inline]
pub unsafe fn syscall<const N: usize>(number: i64, given: [u64; N]) -> Result<u64, Errno> {
    let mut arguments = [0; 6];
    arguments[..N].copy_from_slice(&given);
    let result: i64;
    // SAFETY: the caller vouches for the call; the registers it changes are declared.
    unsafe {
        asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    Errno::check(result)
}

/// What the host grants for a guest's protection. Guest code never runs where it lies, so it is
/// never executable, and the translator must be able to read it.
pub fn protection(guest: Protection) -> i32 {
    match (guest.readable(), guest.writable()) {
        (_, true) => libc::PROT_READ | libc::PROT_WRITE,
        (true, false) => libc::PROT_READ,
        (false, false) => libc::PROT_NONE,
    }
}

/// # Safety
/// With `MAP_FIXED`, `span` must hold nothing that Rust code owns.
pub unsafe fn map(
    span: Span,
    protection: i32,
    flags: i32,
    descriptor: i32,
    offset: u64,
) -> Result<Address, Errno> {
    let (start, length) = (span.start.0, span.length);
    let arguments = [start, length, protection as u64, flags as u64, descriptor as u64, offset];
    // SAFETY: passed on to the caller.
    unsafe { syscall(libc::SYS_mmap, arguments) }.map(Address)
}

/// Maps zeros exactly at `span`, or fails with `EEXIST` if anything is there.
pub fn claim(span: Span, protection: i32) -> Result<(), Errno> {
    let flags =
        libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE;
    // SAFETY: nothing is replaced.
    let placed = unsafe { map(span, protection, flags, -1, 0) }?;
    if placed != span.start {
        // Before Linux 4.17 the flag is ignored, and the address is a hint.
        // SAFETY: this is the mapping just made.
        unsafe { unmap(Span::new(placed, span.length)) }?;
        return Err(Errno(libc::EEXIST));
    }
    Ok(())
}

/// Maps zeros wherever the kernel likes.
pub fn allocate(length: u64) -> Result<Span, Errno> {
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let anywhere = Span::new(Address(0), length);
    // SAFETY: nothing is replaced.
    let start = unsafe { map(anywhere, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) }?;
    Ok(Span::new(start, length))
}

/// # Safety
/// `span` must hold nothing that Rust code still uses.
pub unsafe fn unmap(span: Span) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe { syscall(libc::SYS_munmap, [span.start.0, span.length]) }.map(drop)
}

/// # Safety
/// `span` must hold nothing that Rust code owns.
pub unsafe fn protect(span: Span, protection: i32) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe { syscall(libc::SYS_mprotect, [span.start.0, span.length, protection as u64]) }.map(drop)
}

/// # Safety
/// `span` must hold nothing that Rust code owns, unless the advice leaves contents alone.
pub unsafe fn advise(span: Span, advice: i32) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe { syscall(libc::SYS_madvise, [span.start.0, span.length, advice as u64]) }.map(drop)
}

/// Moves or resizes the mapping at `from` so that it becomes `to`, replacing what was there.
///
/// # Safety
/// Neither span may hold anything that Rust code owns.
pub unsafe fn remap(from: Span, to: Span) -> Result<(), Errno> {
    let flags = if from.start == to.start { 0 } else { libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED };
    let arguments = [from.start.0, from.length, to.length, flags as u64, to.start.0];
    // SAFETY: passed on to the caller.
    unsafe { syscall(libc::SYS_mremap, arguments) }.map(drop)
}

/// Moves pages that may be several mappings to the kernel, of which `mremap` takes only one.
///
/// # Safety
/// As for [`remap`].
pub unsafe fn move_pages(span: Span, to: Address) -> Result<(), Errno> {
    // SAFETY: passed on to the caller.
    unsafe {
        match remap(span, Span::new(to, span.length)) {
            Err(Errno(libc::EFAULT)) if span.length > PAGE_SIZE => {
                let half = (span.length / 2).next_multiple_of(PAGE_SIZE);
                move_pages(Span::new(span.start, half), to)?;
                move_pages(Span::between(span.start + half, span.end()), to + half)
            }
            result => result,
        }
    }
}

/// A handler's signature under `SA_SIGINFO`.
pub type SignalHandler = extern "C" fn(i32, *mut libc::siginfo_t, *mut libc::ucontext_t);

/// Sets a disposition: `SIG_DFL`, `SIG_IGN`, or a [`SignalHandler`], which then runs on the
/// alternate stack with every signal blocked. Unlike libc's, this takes signals 32 and 33 too.
///
/// # Safety
/// A handler must be async-signal-safe and use no thread-local state.
pub unsafe fn set_disposition(signal: i32, handler: usize, flags: i32) -> Result<(), Errno> {
    const SA_RESTORER: u64 = 0x0400_0000;
    #[unsafe(naked)]
    extern "C" fn restorer() {
        std::arch::naked_asm!("mov eax, {}", "syscall", const libc::SYS_rt_sigreturn);
    }
    let flags = u64::from((flags | libc::SA_SIGINFO | libc::SA_ONSTACK) as u32) | SA_RESTORER;
    let action = [handler as u64, flags, restorer as *const () as u64, u64::MAX];
    // SAFETY: `action` is the kernel's `struct sigaction`; the caller vouches for the handler.
    unsafe { syscall(libc::SYS_rt_sigaction, [signal as u64, action.as_ptr() as u64, 0, 8]) }
        .map(drop)
}

/// Sets the calling thread's signal mask, and returns the one before.
pub fn set_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [libc::SIG_SETMASK as u64, &raw const mask as u64, &raw mut old as u64, 8];
    // SAFETY: both pointers are to live words, so the call cannot fail either.
    let _ = unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// Makes `stack` the calling thread's alternate signal stack.
///
/// # Safety
/// The stack must stay mapped, and be used for nothing else, while the thread lives.
pub unsafe fn set_signal_stack(stack: Span) -> Result<(), Errno> {
    let stack = [stack.start.0, 0, stack.length];
    // SAFETY: `stack` is a `stack_t`; the caller vouches for the memory.
    unsafe { syscall(libc::SYS_sigaltstack, [stack.as_ptr() as u64, 0]) }.map(drop)
}

/// Ends the process at once.
pub fn exit(status: i32) -> ! {
    loop {
        // SAFETY: nothing runs after it.
        let _ = unsafe { syscall(libc::SYS_exit_group, [status as u64]) };
    }
}
