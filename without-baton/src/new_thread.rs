//! A new thread, from its `clone` to its first turn.
#![allow(unsafe_code)]

use core::arch::asm;
use core::ptr::NonNull;

use ttd_engine::host::{self, Errno};
use ttd_trace_format::ThreadId;

use crate::signals::FAULTS;
use crate::{ThreadSlot, baton};

/// Starts a thread on the stack of `thread_slot`. Once it has the baton, it calls `run(argument)`.
/// Every signal must be blocked, because it has no signal stack at first.
///
/// # Safety
/// No thread may be using `thread_slot`. `flags` must share memory, and may have the kernel write
/// only `pidfd` and [`ThreadSlot::occupied`]. It must be sound for the thread to call `run`.
pub unsafe fn start_thread(
    flags: u64,
    thread_slot: &'static ThreadSlot,
    pidfd: &mut i32,
    run: unsafe extern "C" fn(NonNull<()>) -> !,
    argument: NonNull<()>,
) -> Result<ThreadId, Errno> {
    unsafe extern "C" fn begin(
        thread_slot: &'static ThreadSlot,
        argument: NonNull<()>,
        run: unsafe extern "C" fn(NonNull<()>) -> !,
    ) -> ! {
        let _ = thread_slot.take_up();
        baton::await_turn(thread_slot);
        host::set_signal_mask(!FAULTS);
        // SAFETY: the caller of `start_thread` vouches for it.
        unsafe { run(argument) }
    }
    let result: i64;
    // SAFETY: the child starts on the slot's stack, and never comes back into this frame.
    unsafe {
        asm!(
            "syscall",
            "test eax, eax",
            "jnz 2f",
            "mov rdi, r12",
            "mov rsi, r13",
            "mov rdx, r14",
            "xor ebp, ebp",
            "call {begin}",
            "2:",
            begin = sym begin,
            inlateout("rax") libc::SYS_clone => result,
            in("rdi") flags, in("rsi") thread_slot.stack_top().0, in("rdx") core::ptr::from_mut(pidfd),
            in("r10") thread_slot.occupied.as_ptr(), in("r8") 0,
            in("r12") core::ptr::from_ref(thread_slot), in("r13") argument.as_ptr(), in("r14") run,
            lateout("rcx") _, lateout("r11") _,
        );
    }
    Errno::check(result).map(|id| ThreadId(id as u32))
}
