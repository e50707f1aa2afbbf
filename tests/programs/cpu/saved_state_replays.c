// Every byte that a state save writes, however it varies between CPUs, is the same on replay.
// test-output: varies
#include "check.h"

static char area[16384] __attribute__((aligned(64)));
static float operand = 3;

#define SHOW(save)                                                                         \
    ({                                                                                     \
        memset(area, 0, sizeof area);                                                      \
        long rounds = MANY_BRANCHES;                                                       \
        asm volatile("flds %2; vzeroall; 1: dec %0; jnz 1b;" save " (%1); fninit"          \
                     : "+r"(rounds) : "r"(area), "m"(operand), "a"(7), "d"(0) : "memory"); \
        unsigned hash = 0;                                                                 \
        for (int i = 0; i < 1024; i++) hash = hash * 31 + area[i];                         \
        CHECK(hash != 0);                                                                  \
        say(save " %08x", hash);                                                           \
    })

// Under ttd `cpuid` hides xsaveopt, but a program may use it all the same.
static bool kernel_lists_xsaveopt(void) {
    static char text[16384];
    read_file("/proc/cpuinfo", text, sizeof text);
    return strstr(text, " xsaveopt");
}

int main(void) {
    SHOW("fnstenv");
    SHOW("fnsave");
    SHOW("fxsave");
    SHOW("fxsave64");
    SHOW("xsave");
    SHOW("xsave64");
    if (machine_has(kernel_lists_xsaveopt(), "xsaveopt")) SHOW("xsaveopt64");
    return 0;
}
