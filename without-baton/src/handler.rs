//! The real signal handler, and the one way to wait in the kernel that cannot miss it.
#![allow(unsafe_code)]

use core::arch::{asm, global_asm};

use ttd_engine::host::{self, Errno};

use crate::signals::{FAULTS, bit};
use crate::{ThreadSlot, failure};

/// In place of a result: the call was not made, or must be made again, once signals are delivered.
pub const RESTART: Errno = Errno(512);

// A signal that comes after the check and before the kernel is entered finds the program counter
// within the window. So does one after which the kernel restarts the call.
global_asm!(
    ".globl ttd_window_start, ttd_window_end, ttd_window_abandon",
    ".hidden ttd_window_start, ttd_window_end, ttd_window_abandon",
    "ttd_window_start:",
    "cmp qword ptr [r11], 0",
    "jne ttd_window_abandon",
    "syscall",
    "ttd_window_end:",
    "jmp r12",
    "ttd_window_abandon:",
    "mov rax, {restart}",
    "jmp r12",
    restart = const -RESTART.0,
);

unsafe extern "C" {
    fn ttd_window_start();
    fn ttd_window_end();
    fn ttd_window_abandon();
}

/// Makes a system call that may block, unless a signal is or gets caught first.
///
/// # Safety
/// As for [`host::syscall`].
#[inline(always)]
pub(crate) unsafe fn wait_in_kernel(
    thread_slot: &ThreadSlot,
    number: i64,
    arguments: &[u64; 6],
) -> Result<u64, Errno> {
    let result: i64;
    // Jumps take the place of a call and a return, which the kernel's defences would mispredict.
    // SAFETY: the caller vouches for the call; the registers that the window changes are declared.
    unsafe {
        asm!(
            "lea r12, [rip + 2f]", "jmp {window}", "2:",
            window = sym ttd_window_start,
            inlateout("rax") number => result,
            in("rdi") arguments[0], in("rsi") arguments[1], in("rdx") arguments[2],
            in("r10") arguments[3], in("r8") arguments[4], in("r9") arguments[5],
            inlateout("r11") thread_slot.caught.as_ptr() => _, out("r12") _, lateout("rcx") _,
            options(nostack),
        );
    }
    Errno::check(result)
}

#[derive(Clone, Copy)]
pub enum Disposition {
    Default,
    Ignore,
    /// The signal goes to the thread's [`ThreadSlot`]. An engine must exist, and each thread must
    /// [take up](ThreadSlot::take_up) a slot before it unblocks a signal.
    Catch,
}

/// `flags` are those of `sigaction`.
pub fn set_disposition(signal: i32, disposition: Disposition, flags: i32) {
    let handler = match disposition {
        Disposition::Default => libc::SIG_DFL,
        Disposition::Ignore => libc::SIG_IGN,
        Disposition::Catch => on_signal as host::SignalHandler as usize,
    };
    // SAFETY: the handler is written for this.
    let _ = unsafe { host::set_disposition(signal, handler, flags) };
}

/// Runs on the thread's own signal stack, perhaps with the guest's FS base.
extern "C" fn on_signal(signal: i32, info: *mut libc::siginfo_t, context: *mut libc::ucontext_t) {
    // SAFETY: the kernel made both for this handler, and the engine was made before any handler
    // was installed. Every thread's signal stack is in its slot.
    unsafe {
        if ttd_engine::claim_fault(info, context) {
            return;
        }
        if bit(signal) & FAULTS != 0 && (*info).si_code > 0 {
            crash(signal);
            return;
        }
        ThreadSlot::of_signal_stack((*context).uc_stack.ss_sp as u64).catch(signal, &*info.cast());
        // The kernel keeps the rest queued until this one is delivered.
        (&raw mut (*context).uc_sigmask).cast::<u64>().write(!FAULTS);
        let pc = &mut (*context).uc_mcontext.gregs[libc::REG_RIP as usize];
        let address = |label: unsafe extern "C" fn()| label as usize as i64;
        if (address(ttd_window_start)..address(ttd_window_end)).contains(pc) {
            *pc = address(ttd_window_abandon);
        } else if *pc != address(ttd_window_end) {
            ttd_engine::interrupt();
        }
    }
}

/// The runtime itself faulted. Returning from the handler then faults again, and that is the end.
fn crash(signal: i32) {
    failure::say(
        "ttd: the recorder crashed: either the program overwrote its memory, or this is a bug in ttd\n",
    );
    failure::report(failure::Cause::Other);
    set_disposition(signal, Disposition::Default, 0);
}
