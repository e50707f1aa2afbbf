// rdrand and rdseed replay in every width, with their flags, into any register.
// test-output: varies
#include "check.h"

#define DRAW(instruction, destination)                                       \
    ({                                                                       \
        uint64_t value;                                                      \
        asm volatile("1: mov $-1, %%r11;" instruction " %%" destination ";"  \
                     "jnc 1b; mov %%r11, %0" : "=r"(value) : : "r11", "cc"); \
        say(instruction " %016lx", value);                                   \
        value;                                                               \
    })

#define DRAW_ALL_WIDTHS(instruction)                                 \
    ({                                                               \
        CHECK(DRAW(instruction, "r11") != DRAW(instruction, "r11")); \
        CHECK_EQ(DRAW(instruction, "r11d") >> 32, 0);                \
        CHECK_EQ(DRAW(instruction, "r11w") >> 16, 0xffffffffffff);   \
    })

int main(void) {
    if (CPU_HAS("rdrnd")) DRAW_ALL_WIDTHS("rdrand");
    if (CPU_HAS("rdseed")) DRAW_ALL_WIDTHS("rdseed");
    return passed();
}
