// Branches and system calls need no stack: rsp may hold anything.
#include "check.h"

long count_in_rsp(long rounds);
ASSEMBLY(count_in_rsp, R"(
    mov %rsp, %r8
    xor %esp, %esp
    lea 2f(%rip), %r9
1:  jmp *%r9
2:  inc %rsp
    dec %rdi
    jnz 1b
    rdtsc
    mov $39, %eax           # getpid
    syscall
    mov %rsp, %rax
    mov %r8, %rsp
    ret
)");

int main(void) {
    CHECK_EQ(count_in_rsp(MANY_BRANCHES), MANY_BRANCHES);
    return passed();
}
