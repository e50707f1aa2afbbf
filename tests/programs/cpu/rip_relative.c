// RIP-relative operands work beside immediates, implicit registers, high bytes and the stack.
#include "check.h"

__attribute__((aligned(16), used)) long cell[2];

#define RUN(instructions, expected_rax, expected_cell)                                \
    ({                                                                                \
        long rax = 0x102, rbx = 7, rcx = 2, rdx = 0;                                  \
        cell[0] = 0x102, cell[1] = 0;                                                 \
        asm volatile("lea -128(%%rsp), %%rsp;" instructions "; lea 128(%%rsp), %%rsp" \
                     : "+a"(rax), "+b"(rbx), "+c"(rcx), "+d"(rdx)                     \
                     : : "r11", "xmm0", "cc", "memory");                              \
        CHECK_EQ(rax, expected_rax);                                                  \
        CHECK_EQ(cell[0], expected_cell);                                             \
        CHECK(rbx == 7 && rcx == 2 && rdx == 0);                                      \
    })

int main(void) {
    RUN("movq $-5, cell(%%rip)", 0x102, -5);
    RUN("movw $0x7777, cell(%%rip)", 0x102, 0x7777);
    RUN("imul $1000, cell(%%rip), %%rax", 258000, 0x102);
    RUN("lea cell(%%rip), %%rax", cell, 0x102);
    RUN("lea cell(%%rip), %%eax", (uint32_t)(long)cell, 0x102);
    RUN("lea cell(%%rip), %%ax", (uint16_t)(long)cell, 0x102);
    RUN("lea cell(%%eip), %%rax", (uint32_t)(long)cell, 0x102);
    RUN("mov %%ah, cell(%%rip)", 0x102, 0x101);
    RUN("mov cell(%%rip), %%ah", 0x202, 0x102);
    RUN("shlq %%cl, cell(%%rip)", 0x102, 0x408);
    RUN("mulq cell(%%rip)", 0x102 * 0x102, 0x102);
    RUN("lock cmpxchg16b cell(%%rip)", 0x102, 7);
    RUN("push cell(%%rip); incq (%%rsp); pop cell(%%rip)", 0x102, 0x103);
    RUN("mov $9, %%r11d; xchg %%r11, cell(%%rip); lea 1(%%r11), %%rax", 0x103, 9);
    RUN("pshufd $0xe1, cell(%%rip), %%xmm0; movq %%xmm0, %%rax", 0x10200000000, 0x102);
    RUN("fildq cell(%%rip); fchs; fistpq cell(%%rip)", 0x102, -0x102);
    RUN("prefetcht0 0x7fffffff(%%rip); nopl -0x80000000(%%rip)", 0x102, 0x102);
    if (CPU_HAS("bmi2"))
        RUN("mov %%rbx, %%r11; shrx %%r11, cell(%%rip), %%rax", 2, 0x102);
    return passed();
}
