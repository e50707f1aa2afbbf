// The branches that have no `setcc`: loop, loope, loopne, jrcxz, and their 32-bit forms.
#include "check.h"

#define RUN(instructions, initial_rcx, expected_rax, expected_rcx)  \
    ({                                                              \
        long rax = 0, rcx = initial_rcx;                            \
        asm volatile(instructions : "+a"(rax), "+c"(rcx) : : "cc"); \
        CHECK_EQ(rax, expected_rax);                                \
        CHECK_EQ(rcx, expected_rcx);                                \
    })

int main(void) {
    RUN("1: inc %0; loop 1b", 1, 1, 0);
    RUN("1: inc %0; loop 1b", MANY_BRANCHES, MANY_BRANCHES, 0);
    RUN("loop 1f; inc %0; 1:", 0, 0, -1);
    RUN("loop 1f; inc %0; 1:", 0x100000001, 0, 0x100000000);
    RUN("1: inc %0; addr32 loop 1b", 3, 3, 0);
    RUN("addr32 loop 1f; inc %0; 1: mov %%ecx, %%ecx", 0x100000001, 1, 0);
    RUN("1: inc %0; cmp $4, %0; loopne 1b", 10, 4, 6);
    RUN("1: inc %0; cmp $40, %0; loopne 1b", 10, 10, 0);
    RUN("1: inc %0; test $4, %0; loope 1b", 10, 4, 6);
    RUN("1: inc %0; test $0, %0; loope 1b", MANY_BRANCHES, MANY_BRANCHES, 0);
    RUN("jrcxz 1f; inc %0; 1:", 0, 0, 0);
    RUN("jrcxz 1f; inc %0; 1:", 0x100000000, 1, 0x100000000);
    RUN("jecxz 1f; inc %0; 1:", 0x100000000, 0, 0x100000000);
    return passed();
}
