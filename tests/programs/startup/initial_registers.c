// With no libc, the first instruction sees zeroed registers and an aligned stack holding argc.
// test-flags: -static -nostdlib
#include "check.h"

ASSEMBLY(_start, R"(
    .irp r, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15
    or %\r, %rax
    .endr
    jnz 1f
    .irp i, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    por %xmm\i, %xmm0
    .endr
    ptest %xmm0, %xmm0
    jnz 1f
    test $15, %rsp
    jnz 1f
    cmpq $1, (%rsp)
    jne 1f
    stmxcsr -4(%rsp)
    cmpl $0x1f80, -4(%rsp)
    jne 1f
    mov $1, %eax            # write(1, "ok\n", 3)
    mov $1, %edi
    lea 2f(%rip), %rsi
    mov $3, %edx
    syscall
    mov $60, %eax           # exit(0), not exit_group
    xor %edi, %edi
    syscall
1:  ud2
2:  .ascii "ok\n"
)");
