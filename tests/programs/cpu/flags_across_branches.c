// Each combination of the status and direction flags survives branches, returns and system calls.
#include "check.h"

enum { FLAGS = 0xcd5 }; // CF, PF, AF, ZF, SF, DF and OF

long flags_after(long flags, long loops);
ASSEMBLY(flags_after, R"(
    push %rbx
    push %rdi
    popf
    jc 1f
1:  jmp 2f
2:  lea 3f(%rip), %rax
    jmp *%rax
3:  call 9f
    lea 9f(%rip), %r11
    call *%r11
    mov %rsi, %rcx
4:  loop 4b
    jrcxz 5f
5:  mov $39, %eax           # getpid
    syscall
    rdtsc
    mov $0, %eax
    cpuid
    pushf
    pop %rax
    cld
    pop %rbx
9:  ret
)");

int main(void) {
    for (long flags = FLAGS; flags; flags = (flags - 1) & FLAGS)
        CHECK_EQ(flags_after(flags, 1) & FLAGS, flags);
    CHECK_EQ(flags_after(0, MANY_BRANCHES) & FLAGS, 0);
    CHECK_EQ(flags_after(FLAGS, MANY_BRANCHES) & FLAGS, FLAGS);
    return passed();
}
