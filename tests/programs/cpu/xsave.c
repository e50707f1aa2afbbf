// xsave stays within the size that cpuid gives, whatever the mask asks for, and xrstor undoes it.
#include "check.h"
#include <cpuid.h>

enum { HEADER = 512, YMM_HIGH = 576, AVX = 4, NOT_AMX = 0x2ff };

int main(void) {
    unsigned supported, size, largest, edx, enabled;
    __cpuid_count(0xd, 0, supported, size, largest, edx);
    asm volatile("xgetbv" : "=a"(enabled), "=d"(edx) : "c"(0));
    CHECK((enabled & 7) == 7 && !(enabled & ~supported) && size <= largest);

    char *area = map_pages(8, RW), ymm[32];
    uint64_t *in_use = (uint64_t *)(area + HEADER);
    memset(area + size, 0x5a, PAGE);
    long rax = NOT_AMX, rdx = 0;
    asm volatile("vpcmpeqd %%ymm2, %%ymm2, %%ymm2; xsave64 (%2); vzeroall"
                 : "+a"(rax), "+d"(rdx) : "r"(area) : "memory");
    CHECK(rax == NOT_AMX && rdx == 0);
    CHECK(all_bytes_are(area + size, 0x5a, PAGE));
    CHECK((*in_use & AVX) && !(*in_use & ~(uint64_t)enabled));
    CHECK(all_bytes_are(area + YMM_HIGH + 2 * 16, 0xff, 16));

    // A component that is marked unused comes back as zeros.
    for (int high = 0xff; high >= 0; high -= 0xff) {
        asm volatile("xrstor64 (%1); vmovdqu %%ymm2, %0; vzeroupper"
                     : "=m"(ymm) : "r"(area), "a"(7), "d"(0) : "memory");
        CHECK(all_bytes_are(ymm, 0xff, 16) && all_bytes_are(ymm + 16, high, 16));
        *in_use &= ~AVX;
    }
    return passed();
}
