// A handler unprotects the page and the instruction runs again, exactly once, as collectors expect.
#include "check.h"

static volatile int faults;

static HANDLER(unprotect) {
    faults++;
    OK(mprotect((void *)((long)info->si_addr & -PAGE), PAGE, RW));
}

int main(void) {
    on_signal(SIGSEGV, unprotect, 0);
    char *heap = map_pages(8, RW);
    for (int cycle = 0; cycle < 3; cycle++) {
        OK(mprotect(heap, 8 * PAGE, PROT_READ));
        for (long at = 0; at < 8 * PAGE; at++) ((volatile char *)heap)[at]++;
    }
    CHECK_EQ(faults, 3 * 8);
    CHECK(all_bytes_are(heap, 3, 8 * PAGE));

    // One store across two protected pages faults twice.
    OK(mprotect(heap, 2 * PAGE, PROT_READ));
    asm volatile("notq (%0)" : : "r"(heap + PAGE - 4) : "memory");
    CHECK_EQ(faults, 3 * 8 + 2);
    CHECK(all_bytes_are(heap + PAGE - 4, ~3, 8));
    return passed();
}
