// r11 works as a source and a destination, in every width and encoding.
#include "check.h"

// The extra branch would show a value that was left in the wrong place.
#define AFTER(instructions, expected)                                              \
    ({                                                                             \
        long r11;                                                                  \
        asm volatile("lea -128(%%rsp), %%rsp; movabs $0x1122334455667788, %%r11;"  \
                     "mov $3, %%eax; mov $5, %%edx;" instructions ";jz 1f; 1:"     \
                     "lea 128(%%rsp), %%rsp; mov %%r11, %0"                        \
                     : "=r"(r11) : : "rax", "rdx", "r11", "xmm0", "cc", "memory"); \
        CHECK_EQ(r11, expected);                                                   \
    })

int main(void) {
    AFTER("add %%rax, %%r11", 0x112233445566778b);
    AFTER("add %%r11, %%r11", 0x22446688aaccef10);
    AFTER("mov %%r11d, %%r11d", 0x55667788);
    AFTER("mov %%ax, %%r11w", 0x1122334455660003);
    AFTER("mov %%al, %%r11b", 0x1122334455667703);
    AFTER("movsbq %%r11b, %%r11", -0x78);
    AFTER("xor %%r11d, %%r11d", 0);
    AFTER("xchg %%rax, %%r11; add %%rax, %%r11", 0x112233445566778b);
    AFTER("xadd %%r11, %%rax", 3);
    AFTER("cmpxchg %%rdx, %%r11", 0x1122334455667788);
    AFTER("mov %%r11, %%rax; cmpxchg %%rdx, %%r11", 5);
    AFTER("bswap %%r11", 0x8877665544332211);
    AFTER("cmp %%eax, %%eax; cmovne %%rdx, %%r11", 0x1122334455667788);
    AFTER("cmp %%eax, %%eax; cmovne %%edx, %%r11d", 0x55667788);
    AFTER("cmp %%eax, %%eax; sete %%r11b", 0x1122334455667701);
    AFTER("xor %%eax, %%eax; bsf %%rax, %%r11", 0x1122334455667788);
    AFTER("shld $8, %%r11, %%rax; mov %%rax, %%r11", 0x311);
    AFTER("mul %%r11; mov %%rax, %%r11", 0x336699cd00336698);
    AFTER("push %%r11; incq (%%rsp); pop %%r11", 0x1122334455667789);
    AFTER("movq %%r11, %%xmm0; pextrw $3, %%xmm0, %%r11d", 0x1122);
    if (CPU_HAS("bmi2")) {
        AFTER("andn %%rdx, %%r11, %%rax; mov %%rax, %%r11", 5);
        AFTER("shlx %%r11, %%rdx, %%r11", 5 << 8);
        AFTER("mulx %%rax, %%r11, %%rdx", 15);
    }
    return passed();
}
