// cpuid answers replay, including the leaves that differ from core to core.
// test-output: varies
#include "check.h"
#include <cpuid.h>

static void show(unsigned leaf, unsigned subleaf) {
    uint64_t a = 0xffffffff00000000 | leaf, b = -1, c = 0xffffffff00000000 | subleaf, d = -1;
    asm volatile("cpuid" : "+a"(a), "+b"(b), "+c"(c), "+d"(d));
    CHECK_EQ((a | b | c | d) >> 32, 0);
    say("%x.%u: %08lx %08lx %08lx %08lx", leaf, subleaf, a, b, c, d);
}

int main(void) {
    unsigned a, b, c, d;
    __cpuid(1, a, b, c, d);
    CHECK((d & bit_SSE2) && (c & bit_OSXSAVE));
    CHECK(__get_cpuid_max(0, NULL) >= 0xd);
    for (unsigned leaf = 0; leaf <= 0x20; leaf++) {
        show(leaf, 0);
        show(leaf, 1);
        show(0x80000000 + leaf, 0);
    }
    return 0;
}
