// fxsave and fxrstor carry the registers, and leave the software bytes of the area alone.
#include "check.h"

__attribute__((aligned(16), used)) struct _libc_fpstate area;

// The processor sets the reserved bits of these words, and the summary of errors, itself. That must
// hold before any x87 instruction has run, too.
__attribute__((noinline)) static void load_odd_words(void) {
    asm volatile("fxsave64 %0" : "=m"(area));
    area.cwd = 0xe33f, area.swd = 0x8080;
    asm volatile("fxrstor64 %0; fxsave64 %0" : "+m"(area));
    CHECK_EQ(area.cwd, 0x37f);
    CHECK_EQ(area.swd, 0);
}

int main(void) {
    load_odd_words();
    long xmm3 = 0x1122334455667788;
    int top;
    memset(&area, 0x5a, sizeof area);
    asm volatile("movq %0, %%xmm3; fld1; fxsave64 area(%%rip); fninit"
                 : : "r"(xmm3) : "xmm3", "memory");
    CHECK_EQ(area.cwd, 0x37f);
    CHECK_EQ(area.ftw, 0x80);
    CHECK_EQ(area.mxcsr & ~0x3f, 0x1f80);
    CHECK_EQ(area.mxcr_mask & 0xffff, 0xffff);
    CHECK_EQ(area._xmm[3].element[1], 0x11223344);
    CHECK(all_bytes_are((char *)&area + 464, 0x5a, 48));

    area._xmm[3].element[1] = 0x0badcafe;
    asm volatile("lea area(%%rip), %%r11; fxrstor64 (%%r11); movq %%xmm3, %0; fistpl %1"
                 : "=r"(xmm3), "=m"(top) : : "r11", "xmm3", "memory");
    CHECK_EQ(xmm3, 0x0badcafe55667788);
    CHECK_EQ(top, 1);
    return passed();
}
