// Instructions that compilers never emit but runtimes do: enter, xlat, lahf, moffs, iretq.
#include "check.h"

long with_enter(void);
ASSEMBLY(with_enter, "enter $32, $0; mov %rbp, %rax; sub %rsp, %rax; leave; ret");

long with_xlat(const char *table, int index);
ASSEMBLY(with_xlat, "xchg %rdi, %rbx; mov %esi, %eax; xlat; mov %rdi, %rbx; ret");

long with_lahf(void);
ASSEMBLY(with_lahf, "mov $0xd500, %eax; sahf; jz 1f; 1: mov $0, %eax; lahf; ret");

long with_moffs(void);
ASSEMBLY(with_moffs, "movabs %fs:0, %rax; ret");

// Loads rip, rsp and the flags at once, which is how .NET and Wine restore a context.
long with_iretq(void);
ASSEMBLY(with_iretq, R"(
    mov %rsp, %rdx
    mov %ss, %eax; push %rax
    push %rdx
    push $0x203
    mov %cs, %eax; push %rax
    lea 1f(%rip), %rdx; push %rdx
    clc
    iretq
    ud2
1:  adc $0, %rax
    ret
)");

int main(void) {
    CHECK_EQ(with_enter(), 32);
    CHECK_EQ(with_xlat("abc", 2), 'c');
    CHECK_EQ(with_lahf(), 0xd700);
    CHECK_EQ(with_moffs(), pthread_self());
    CHECK_EQ(with_iretq(), 0x33 + 1);
    return passed();
}
