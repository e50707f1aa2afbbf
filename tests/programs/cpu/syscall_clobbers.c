// After `syscall`, rcx is the next instruction's address, r11 is the flags, and the rest is kept.
#include "check.h"

struct after { long rcx, r11, flags, arguments[6]; };
extern char after_syscall[];

long make_syscall(struct after *after, long number);
ASSEMBLY(make_syscall, R"(
    push %rbx
    mov %rdi, %rbx
    mov %rsi, %rax
    .irp r, rdi, rsi, rdx, r10, r8, r9, rcx, r11
    mov $-7, %\r
    .endr
    stc
    syscall
after_syscall:
    pushf
    popq 16(%rbx)
    mov %rcx, (%rbx)
    mov %r11, 8(%rbx)
    .irp r, rdi, rsi, rdx, r10, r8, r9
    mov %\r, 24(%rbx); add $8, %rbx
    .endr
    pop %rbx
    ret
)");

int main(void) {
    // Calls that a recorder passes on, fails, and emulates.
    long numbers[] = {SYS_getpid, SYS_read, SYS_mmap, SYS_rt_sigaction, SYS_brk, SYS_sched_yield};
    for (int i = 0; i < COUNT(numbers); i++) {
        struct after after;
        make_syscall(&after, numbers[i]);
        CHECK_EQ(after.rcx, after_syscall);
        CHECK_EQ(after.r11, after.flags);
        CHECK_EQ(after.flags & 0x203, 0x203);
        for (int n = 0; n < 6; n++) CHECK_EQ(after.arguments[n], -7);
    }
    return passed();
}
