// A terabyte is reserved and a few pages of it used, as language runtimes do.
#include "check.h"

int main(void) {
    long size = 1L << 40;
    char *area = map_pages(size / PAGE, PROT_NONE);
    for (long at = 0; at < size; at += size / 8) {
        OK(mprotect(area + at, PAGE, RW));
        area[at] = at / (size / 8);
    }
    for (int i = 0; i < 8; i++) CHECK_EQ(((volatile char *)area)[i * (size / 8)], i);
    OK(munmap(area, size));

    // Go asks for its heap at this address.
    void *arena = (void *)0xc000000000;
    CHECK_EQ(mmap(arena, 1 << 26, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), arena);
    return passed();
}
