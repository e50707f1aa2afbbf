//! The switch between Rust and translated code.
//!
//! `xsave` would cost more than many system calls do, so the switch moves registers by hand, and
//! only those that some translated instruction can use. It leaves the upper halves of the vector
//! registers clean when they are zero: on Intel, dirty ones slow every SSE instruction.
#![allow(unsafe_code)]

use std::arch::global_asm;
use std::mem::offset_of;

use crate::cpu::{Cpu, Legacy, flag, reg};
use crate::host::{self, Errno};
use crate::layout::{EngineMemory, slot};

/// Bits of the `carry` slot.
pub(crate) mod carry {
    pub const AVX: u64 = 1;
    pub const X87: u64 = 2;
    pub const AVX512: u64 = 4;
    /// The GS base, and changes that the guest makes to either base by itself.
    pub const GS: u64 = 8;
    /// Not state: the kernel allows `wrfsbase`, as it has since Linux 5.9.
    pub const FSGSBASE: u64 = 16;
}

const ARCH_SET_GS: u32 = 0x1001;
const ARCH_SET_FS: u32 = 0x1002;
const ARCH_GET_FS: u32 = 0x1003;

global_asm!(
    ".globl ttd_enter_guest, ttd_leave_guest",
    ".hidden ttd_enter_guest, ttd_leave_guest",
    "ttd_enter_guest:",
    ".irp r, rbx,rbp,r12,r13,r14,r15", "push \\r", ".endr",
    "mov [{HOST_STACK}], rsp",
    "mov [{CPU}], rdi",
    "mov rbx, rdi",
    "mov ebp, [{CARRY}]",

    "test ebp, {FSGSBASE}", "jz 2f",
    "mov rax, [rbx + {fs_base}]", "wrfsbase rax",
    "test ebp, {GS}", "jz 3f",
    "mov rax, [rbx + {gs_base}]", "wrgsbase rax",
    "jmp 3f",
    "2:",
    "mov eax, {ARCH_PRCTL}", "mov edi, {SET_FS}", "mov rsi, [rbx + {fs_base}]", "syscall",
    "test ebp, {GS}", "jz 3f",
    "mov eax, {ARCH_PRCTL}", "mov edi, {SET_GS}", "mov rsi, [rbx + {gs_base}]", "syscall",
    "3:",

    // r12b: are any of the upper halves nonzero?
    "xor r12d, r12d",
    "test ebp, {AVX}", "jz 4f",
    "vmovaps ymm0, [rbx + {ymm_high}]",
    ".irp n, 1,2,3,4,5,6,7", "vorps ymm0, ymm0, [rbx + {ymm_high} + 32 * \\n]", ".endr",
    "vptest ymm0, ymm0", "setnz r12b",
    "vzeroupper",
    "4:",
    "test ebp, {X87}", "jz 5f",
    "fxrstor64 [rbx]",
    "jmp 6f",
    "5:",
    "ldmxcsr [rbx + {mxcsr}]",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps xmm\\n, [rbx + {xmm} + 16 * \\n]",
    ".endr",
    "6:",
    "test r12b, r12b", "jz 7f",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vinsertf128 ymm\\n, ymm\\n, [rbx + {ymm_high} + 16 * \\n], 1",
    ".endr",
    "7:",
    "test ebp, {AVX512}", "jz 8f",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vinserti64x4 zmm\\n, zmm\\n, [rbx + {zmm_high} + 32 * \\n], 1",
    ".endr",
    ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    "vmovdqu64 zmm\\n, [rbx + {zmm_extra} + 64 * (\\n - 16)]",
    ".endr",
    ".irp n, 0,1,2,3,4,5,6,7", "kmovq k\\n, [rbx + {masks} + 8 * \\n]", ".endr",
    "8:",

    // `popfq` is slow, and only needed for the flags that `sahf` and an overflow cannot set.
    "mov eax, [{FLAGS}]",
    "test eax, {RARE_FLAGS}", "jz 2f",
    "push rax", "popfq", "jmp 3f",
    "2:",
    "mov ecx, eax", "shl ecx, 20", "and ecx, 0x80000000", "add ecx, ecx",
    "mov ah, al", "sahf",
    "3:",
    "mov rax, [rbx + {general}]",
    "mov rcx, [rbx + {general} + 8]",
    "mov rdx, [rbx + {general} + 16]",
    "mov rsp, [rbx + {general} + 32]",
    "mov rbp, [rbx + {general} + 40]",
    "mov rsi, [rbx + {general} + 48]",
    "mov rdi, [rbx + {general} + 56]",
    ".irp n, 8,9,10,12,13,14,15", "mov r\\n, [rbx + {general} + 8 * \\n]", ".endr",
    "mov r11, [{OUTCOME_CURSOR}]",
    "mov rbx, [rbx + {general} + 24]",
    "jmp qword ptr [{ENTRY}]",

    // Every register is the guest's, but r11 may be either's: the caller sorts that out.
    "ttd_leave_guest:",
    "mov [{ENTRY}], rbx",
    "mov rbx, [{CPU}]",
    "mov [rbx + {general}], rax",
    "mov [rbx + {general} + 8], rcx",
    "mov [rbx + {general} + 16], rdx",
    "mov rax, [{ENTRY}]", "mov [rbx + {general} + 24], rax",
    "mov [rbx + {general} + 32], rsp",
    "mov [rbx + {general} + 40], rbp",
    "mov [rbx + {general} + 48], rsi",
    "mov [rbx + {general} + 56], rdi",
    ".irp n, 8,9,10,11,12,13,14,15", "mov [rbx + {general} + 8 * \\n], r\\n", ".endr",
    "mov rsp, [{HOST_STACK}]",
    "pushfq", "pop rax", "mov [{FLAGS}], rax",
    "test eax, {RARE_FLAGS}", "jz 2f",
    "push {FIXED_FLAGS}", "popfq",
    "2:",
    "mov ebp, [{CARRY}]",

    "test ebp, {AVX512}", "jz 3f",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vextracti64x4 [rbx + {zmm_high} + 32 * \\n], zmm\\n, 1",
    ".endr",
    ".irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
    "vmovdqu64 [rbx + {zmm_extra} + 64 * (\\n - 16)], zmm\\n",
    ".endr",
    ".irp n, 0,1,2,3,4,5,6,7", "kmovq [rbx + {masks} + 8 * \\n], k\\n", ".endr",
    "3:",
    "test ebp, {AVX}", "jz 4f",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "vextractf128 [rbx + {ymm_high} + 16 * \\n], ymm\\n, 1",
    ".endr",
    "vzeroupper",
    "4:",
    "test ebp, {X87}", "jz 5f",
    "fxsave64 [rbx]",
    "jmp 6f",
    "5:",
    "stmxcsr [rbx + {mxcsr}]",
    ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
    "movaps [rbx + {xmm} + 16 * \\n], xmm\\n",
    ".endr",
    "6:",
    // The sticky exception bits do Rust no harm, and changing MXCSR stalls the pipeline.
    "mov eax, [rbx + {mxcsr}]", "and eax, ~0x3f", "cmp eax, [{HOST_MXCSR}]", "je 7f",
    "ldmxcsr [{HOST_MXCSR}]",
    "7:",

    "test ebp, {FSGSBASE}", "jz 8f",
    "test ebp, {GS}", "jz 2f",
    "rdfsbase rax", "mov [rbx + {fs_base}], rax",
    "rdgsbase rax", "mov [rbx + {gs_base}], rax",
    "2:",
    "mov rax, [{HOST_FS_BASE}]", "wrfsbase rax",
    "jmp 9f",
    "8:",
    "mov eax, {ARCH_PRCTL}", "mov edi, {SET_FS}", "mov rsi, [{HOST_FS_BASE}]", "syscall",
    "9:",
    ".irp r, r15,r14,r13,r12,rbp,rbx", "pop \\r", ".endr",
    "ret",

    HOST_STACK = const slot::HOST_STACK,
    HOST_FS_BASE = const slot::HOST_FS_BASE,
    HOST_MXCSR = const slot::HOST_MXCSR,
    CPU = const slot::CPU,
    CARRY = const slot::CARRY,
    ENTRY = const slot::ENTRY,
    FLAGS = const slot::FLAGS,
    OUTCOME_CURSOR = const slot::OUTCOME_CURSOR,
    AVX = const carry::AVX,
    X87 = const carry::X87,
    AVX512 = const carry::AVX512,
    GS = const carry::GS,
    FSGSBASE = const carry::FSGSBASE,
    RARE_FLAGS = const flag::USER & !flag::ARITHMETIC,
    FIXED_FLAGS = const flag::FIXED,
    ARCH_PRCTL = const libc::SYS_arch_prctl,
    SET_FS = const ARCH_SET_FS,
    SET_GS = const ARCH_SET_GS,
    mxcsr = const offset_of!(Legacy, mxcsr),
    xmm = const offset_of!(Legacy, xmm),
    ymm_high = const offset_of!(Cpu, ymm_high),
    zmm_high = const offset_of!(Cpu, zmm_high),
    zmm_extra = const offset_of!(Cpu, zmm_extra),
    masks = const offset_of!(Cpu, masks),
    general = const offset_of!(Cpu, general),
    fs_base = const offset_of!(Cpu, fs_base),
    gs_base = const offset_of!(Cpu, gs_base),
);

unsafe extern "C" {
    fn ttd_enter_guest(cpu: *mut Cpu);
    fn ttd_leave_guest();
}

pub(crate) fn exit_routine() -> u64 {
    ttd_leave_guest as *const () as u64
}

/// Fills the slots that never change. Every thread that runs the guest must have the FS base of
/// the thread that calls this.
pub(crate) fn prepare(region: &mut EngineMemory) -> Result<(), Errno> {
    const HWCAP2_FSGSBASE: u64 = 2;
    let slots = region.slots();
    let fs_base = &raw mut slots.host_fs_base as u64;
    // SAFETY: the first writes one word to a live slot; the second only reads.
    let capabilities = unsafe {
        host::syscall(libc::SYS_arch_prctl, [ARCH_GET_FS.into(), fs_base])?;
        libc::getauxval(libc::AT_HWCAP2)
    };
    slots.host_mxcsr = Legacy::INITIAL.mxcsr.into();
    slots.exit_routine = exit_routine();
    if capabilities & HWCAP2_FSGSBASE != 0 {
        slots.carry |= carry::FSGSBASE;
    }
    if is_x86_feature_detected!("avx") {
        slots.carry |= carry::AVX;
    }
    Ok(())
}

/// Carries more state from now on, as far as this processor has it.
pub(crate) fn carry_also(region: &mut EngineMemory, mut state: u64) {
    if state & carry::AVX512 != 0 && !is_x86_feature_detected!("avx512bw") {
        state &= !carry::AVX512;
    }
    region.slots().carry |= state;
}

/// Runs the translation at `entry` until it exits or faults, and returns the exit's number.
/// Afterwards `cpu` holds the real `r11`, and the slot holds the one that it was exchanged with.
#[inline]
pub(crate) fn enter(region: &mut EngineMemory, cpu: &mut Cpu, entry: u32) -> u32 {
    let slots = region.slots();
    slots.entry = entry.into();
    slots.r11 = cpu.general[reg::R11];
    // A real trap flag would trap within the translation; the recorder steps instead.
    slots.flags = cpu.flags & !flag::TRAP;
    // SAFETY: `entry` is translated code, which comes back through `ttd_leave_guest` with the
    // callee-saved registers restored. The guest is as free to corrupt this process as any native
    // code is: recording trusts it that far, and replay runs in a sandbox.
    unsafe { ttd_enter_guest(cpu) };
    let slots = region.slots();
    cpu.flags = slots.flags & flag::USER | cpu.flags & flag::TRAP | flag::FIXED;
    slots.exit
}
