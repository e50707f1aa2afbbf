// A mapping of huge pages is rounded and aligned, and one that fails may take away what was there.
#include "check.h"

#define HUGE (MAP_PRIVATE | MAP_HUGETLB | MAP_NORESERVE)
#define MIB (1L << 20)

// The machine may have no such pages, in which case the native run gives the error to expect.
static void try(long length, long page, int flags, int fd) {
    char *neighbour = memset(map_pages(1, RW), 'n', PAGE);
    char *start = mmap(NULL, length, RW, flags, fd, 0);
    say("%ld MiB: %s", length / MIB, start == MAP_FAILED ? strerror(errno) : "mapped");
    if (!machine_has(start != MAP_FAILED, page == 2 * MIB ? "2 MiB pages" : "1 GiB pages")) return;
    CHECK_EQ((long)start % page, 0);
    CHECK(all_bytes_are(neighbour, 'n', PAGE));
    long rounded = (length + page - 1) / page * page;
    int anywhere_else = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    FAILS(mmap(start + rounded - PAGE, PAGE, RW, anywhere_else, -1, 0), EEXIST);
    OK(munmap(start, rounded));
}

int main(void) {
    try(3 * MIB, 2 * MIB, HUGE | MAP_ANONYMOUS, -1);
    try(MIB, 1024 * MIB, HUGE | MAP_ANONYMOUS | 30 << MAP_HUGE_SHIFT, -1);
    try(3 * MIB, 2 * MIB, MAP_SHARED | MAP_HUGETLB | MAP_NORESERVE | MAP_ANONYMOUS, -1);
    try(3 * MIB, 2 * MIB, MAP_PRIVATE | MAP_NORESERVE, memfd_create("huge", MFD_HUGETLB));

    // Without pages to reserve, this fails only after the old mapping has gone.
    char *old = memset(map_pages(1024, RW), 'o', 1024 * PAGE);
    char *aligned = (char *)(((long)old + 2 * MIB - 1) & -(2 * MIB));
    mmap(aligned, 2 * MIB, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | MAP_FIXED, -1, 0);
    char *again = mmap(aligned, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    say("the place is %s", again == aligned ? "free" : "taken");
    return passed();
}
