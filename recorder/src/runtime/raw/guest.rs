//! Acts in the guest's place: makes its own system calls, and its atomic changes to memory.

use std::arch::asm;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use ttd_engine::host::{self, Errno};
use ttd_syscalls::{Sysno, Waits};
use ttd_trace_format::Address;
use ttd_without_baton::work::{self, Work};
use ttd_without_baton::{OutputOrder, ThreadSlot};

use crate::runtime::syscall::Call;

/// Whether a call would act on the runtime's own memory, threads, handlers or descriptors, even with
/// good arguments. The runtime answers each of these itself.
fn would_harm_runtime(name: Sysno) -> bool {
    use Sysno::*;
    matches!(
        name,
        mmap | munmap | mremap | mprotect | pkey_mprotect | madvise | brk | shmat | shmdt
    ) || matches!(name, clone | clone3 | fork | vfork | execve | exit | exit_group | close_range)
        || matches!(name, rt_sigaction | rt_sigprocmask | rt_sigreturn | sigaltstack)
        || matches!(name, arch_prctl | set_tid_address | set_robust_list | rseq)
}

/// Passes the guest's `call` to the kernel, with `arguments` in place of its own. For `numbering`,
/// see [`work::guest_call`].
#[inline(always)]
pub fn call(
    thread_slot: &ThreadSlot,
    call: &Call,
    arguments: &[u64; 6],
    waits: Waits,
    numbering: Option<(&OutputOrder, &mut u64)>,
) -> Work<impl FnOnce() -> Result<u64, Errno>> {
    debug_assert!(!would_harm_runtime(call.name), "{} was passed to the kernel", call.name);
    let may_wait = waits != Waits::Never;
    // SAFETY: every pointer is to the guest's memory or to scratch, the runtime's descriptors are
    // hidden, and the calls that could do it harm are not made this way.
    unsafe { work::guest_call(thread_slot, call.number.into(), arguments, may_wait, numbering) }
}

#[inline]
pub fn wake_futex(word: Address, count: i32) {
    let arguments = [word.0, libc::FUTEX_WAKE as u64, count as u64];
    // SAFETY: the call changes no memory.
    let _ = unsafe { host::syscall(libc::SYS_futex, arguments) };
}

/// Changes an aligned word atomically, and returns what it held before.
#[inline]
pub fn update_word(word: Address, update: impl Fn(u32) -> u32) -> u32 {
    debug_assert!(word.0.is_multiple_of(4));
    // SAFETY: the word is aligned, present and writable, and no other thread can unmap it now.
    unsafe { AtomicU32::from_ptr(word.0 as *mut u32) }.update(SeqCst, SeqCst, update)
}

/// The store of a locked instruction. `old` and `new` both have 1, 2, 4, 8 or 16 bytes.
#[inline]
pub fn compare_exchange(address: Address, old: &[u8], new: &[u8]) -> bool {
    let value =
        |bytes: &[u8]| bytes.iter().rev().fold(0, |value, &byte| value << 8 | u128::from(byte));
    let (length, old, new) = (old.len(), value(old), value(new));
    macro_rules! exchange {
        ($atomic:ty) => {
            <$atomic>::from_ptr(address.0 as *mut _)
                .compare_exchange(old as _, new as _, SeqCst, SeqCst)
                .is_ok()
        };
    }
    // SAFETY: the bytes are writable. x86 keeps even an unaligned exchange atomic, and the guest's
    // `cmpxchg16b` has already passed its alignment check.
    unsafe {
        match length {
            1 => exchange!(AtomicU8),
            2 => exchange!(AtomicU16),
            4 => exchange!(AtomicU32),
            8 => exchange!(AtomicU64),
            _ => {
                let equal: u8;
                asm!(
                    "xchg rsi, rbx", "lock cmpxchg16b [rdi]", "mov rbx, rsi", "setz r8b",
                    in("rdi") address.0, inout("rsi") new as u64 => _, in("rcx") (new >> 64) as u64,
                    inout("rax") old as u64 => _, inout("rdx") (old >> 64) as u64 => _, out("r8b") equal,
                );
                equal != 0
            }
        }
    }
}
