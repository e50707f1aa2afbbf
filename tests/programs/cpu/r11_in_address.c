// r11 works as a base and an index, alone and beside other uses of it.
#include "check.h"

static long table[] = {10, 11, 12, 13};

#define RESULT(instructions, initial)                                  \
    ({                                                                 \
        long rax;                                                      \
        asm volatile("mov %1, %%r11;" instructions                     \
                     : "=&a"(rax) : "r"((long)(initial)), "d"(table)   \
                     : "r11", "xmm0", "xmm1", "xmm2", "cc", "memory"); \
        rax;                                                           \
    })

int main(void) {
    CHECK_EQ(RESULT("mov 8(%%r11), %%rax", table), 11);
    CHECK_EQ(RESULT("mov (%%rdx,%%r11,8), %%rax", 2), 12);
    CHECK_EQ(RESULT("mov (%%r11,%%r11), %%rax", (long)table / 2), 10);
    CHECK_EQ(RESULT("mov 24(%%r11), %%r11; mov %%r11, %%rax", table), 13);
    CHECK_EQ(RESULT("lea 1(%%r11,%%r11,4), %%r11; mov %%r11, %%rax", 7), 36);
    CHECK_EQ(RESULT("lea 1(%%r11d), %%rax", 0x5ffffffff), 0);
    CHECK_EQ(RESULT("mov %%fs:(%%r11), %%rax", 0), pthread_self());
    CHECK_EQ(RESULT("xor %%eax, %%eax; bt %%r11, (%%rdx); setc %%al", 64), 1);
    if (CPU_HAS("avx2"))
        CHECK_EQ(RESULT("vpxor %%xmm1, %%xmm1, %%xmm1; vpcmpeqd %%xmm2, %%xmm2, %%xmm2;"
                        "vpgatherqq %%xmm2, 8(%%r11,%%xmm1,8), %%xmm0; vmovq %%xmm0, %%rax",
                        table),
                 11);
    CHECK_EQ(RESULT("lock xadd %%r11, (%%r11); mov %%r11, %%rax", table), 10);
    CHECK_EQ(table[0], 10 + (long)table);
    return passed();
}
