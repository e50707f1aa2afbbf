//! Reads and writes guest memory at addresses that may be bad. A bad one gives the [`GuestFault`] that
//! the guest would have met; the bytes before it are copied. An engine must exist.
#![allow(unsafe_code)]

use std::arch::global_asm;

use ttd_trace_format::{Address, PAGE_SIZE, Span};

use crate::fault::{GuestFault, last_fault};

// `rep movsb` is slow to start, so short copies go by words. That also makes a copy of 2, 4 or 8
// bytes a single access, as shared memory needs.
global_asm!(
    ".globl ttd_guarded_copy, ttd_guarded_copy_failed",
    ".hidden ttd_guarded_copy, ttd_guarded_copy_failed",
    "ttd_guarded_copy:",
    "mov rcx, rdx",
    "cmp rcx, 128",
    "jae 5f",
    "2:",
    "cmp rcx, 8",
    "jb 3f",
    "mov rax, [rsi]",
    "mov [rdi], rax",
    "add rsi, 8",
    "add rdi, 8",
    "sub rcx, 8",
    "jmp 2b",
    "3:",
    "test cl, 4",
    "jz 4f",
    "mov eax, [rsi]",
    "mov [rdi], eax",
    "add rsi, 4",
    "add rdi, 4",
    "4:",
    "test cl, 2",
    "jz 7f",
    "movzx eax, word ptr [rsi]",
    "mov [rdi], ax",
    "add rsi, 2",
    "add rdi, 2",
    "7:",
    "and ecx, 1",
    "jz 6f",
    "mov al, [rsi]",
    "mov [rdi], al",
    "jmp 6f",
    "5:",
    "rep movsb",
    "6:",
    "mov eax, 1",
    "ret",
    "ttd_guarded_copy_failed:",
    "xor eax, eax",
    "ret",
);

unsafe extern "C" {
    fn ttd_guarded_copy(to: u64, from: u64, length: usize) -> bool;
    fn ttd_guarded_copy_failed();
}

/// Where to go on after a fault at `site`, if that is within the guarded copy.
pub(crate) fn recovery(site: u64) -> Option<u64> {
    let failed = ttd_guarded_copy_failed as *const () as u64;
    (ttd_guarded_copy as *const () as u64..failed).contains(&site).then_some(failed)
}

/// Copies between two guest addresses that do not overlap.
#[inline]
pub fn copy(to: Address, from: Address, length: usize) -> Result<(), GuestFault> {
    // SAFETY: a bad address is caught. A guest's pointer into the runtime's own memory is the
    // hazard that any code running in this process already is; see `switch::enter`.
    if unsafe { ttd_guarded_copy(to.0, from.0, length) } { Ok(()) } else { Err(last_fault()) }
}

#[inline]
pub fn read(address: Address, buffer: &mut [u8]) -> Result<(), GuestFault> {
    copy(Address(buffer.as_mut_ptr() as u64), address, buffer.len())
}

#[inline]
pub fn write(address: Address, bytes: &[u8]) -> Result<(), GuestFault> {
    copy(address, Address(bytes.as_ptr() as u64), bytes.len())
}

#[inline]
pub fn read_array<const N: usize>(address: Address) -> Result<[u8; N], GuestFault> {
    let mut bytes = [0; N];
    read(address, &mut bytes).map(|()| bytes)
}

#[inline]
pub fn read_word(address: Address) -> Result<u64, GuestFault> {
    read_array(address).map(u64::from_le_bytes)
}

/// Appends all of `span`, or nothing.
#[inline]
pub fn append(span: Span, bytes: &mut Vec<u8>) -> Result<(), GuestFault> {
    let length = span.length as usize;
    bytes.reserve(length);
    copy(Address(bytes.spare_capacity_mut().as_mut_ptr() as u64), span.start, length)?;
    // SAFETY: the copy has filled that much of the spare capacity.
    unsafe { bytes.set_len(bytes.len() + length) };
    Ok(())
}

/// Appends as much of `span` as can be read from its start; true if that was all of it.
pub fn read_prefix(span: Span, bytes: &mut Vec<u8>) -> bool {
    let mut at = span.start;
    while at < span.end() {
        let length = (at.page_start() + PAGE_SIZE - at).min(span.end() - at);
        if append(Span::new(at, length), bytes).is_err() {
            return false;
        }
        at = at + length;
    }
    true
}
