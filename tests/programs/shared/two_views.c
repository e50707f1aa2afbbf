// A ring buffer mapped twice in a row shows each store, and each read's data, in both halves.
#include "check.h"

int main(void) {
    int fd = OK(memfd_create("ring", 0)), ends[2];
    OK(ftruncate(fd, PAGE));
    char *ring = map_pages(2, PROT_NONE);
    for (int i = 0; i < 2; i++) OK(mmap(ring + i * PAGE, PAGE, RW, MAP_SHARED | MAP_FIXED, fd, 0));
    strcpy(ring + PAGE - 4, "wraparound");
    asm volatile("" : : : "memory");
    CHECK_STR(ring, "around");

    OK(pipe(ends));
    write_text(ends[1], "AR");
    CHECK_EQ(read(ends[0], ring, 2), 2);
    CHECK_STR(ring + PAGE, "ARound");

    char *third = OK(mremap(ring, 0, PAGE, MREMAP_MAYMOVE));
    third[5] = 'D';
    asm volatile("" : : : "memory");
    CHECK_STR(ring, "ARounD");
    return passed();
}
