//! Instructions that read the processor's own state.

use std::arch::x86_64::{__rdtscp, _rdtsc};

/// `rdtsc`.
#[inline]
pub fn time() -> u64 {
    // SAFETY: every x86-64 processor has it.
    unsafe { _rdtsc() }
}

/// `rdtscp`.
#[inline]
pub fn time_and_processor() -> (u64, u32) {
    let mut processor = 0;
    // SAFETY: it writes only `processor`. A processor that lacks it raises SIGILL, and does no more.
    (unsafe { __rdtscp(&mut processor) }, processor)
}
