// A shared mapping of a huge file, and one of a small file that takes very many effects to log.
#include "faults.h"

#define GIB (1L << 30)

static void densely_patterned(void) {
    static char pattern[3 << 20];
    for (size_t at = 0; at < sizeof pattern; at += 20) pattern[at] = 1;
    int fd = create_file("pattern", 0);
    CHECK_EQ(write(fd, pattern, sizeof pattern), sizeof pattern);
    const volatile char *view = map_file(fd, sizeof pattern / PAGE, PROT_READ, MAP_SHARED);
    CHECK(view[0] == 1 && view[1] == 0 && view[3000000] == 1);
}

int main(void) {
    catch_faults();
    int fd = create_file("huge", 200 * GIB);
    CHECK_EQ(pwrite(fd, "first\n", 6, 100 * GIB - 2), 6);
    char *view = map_file(fd, 150 * GIB / PAGE, RW, MAP_SHARED), seen[8] = {};
    CHECK_EQ(write(STDOUT_FILENO, view + 100 * GIB - 2, 6), 6);

    pid_t child = OK(fork());
    if (!child) _exit(!strcpy(view + 120 * GIB - 3, "child"));
    CHECK_EXITS(child, 0);
    CHECK_STR(view + 120 * GIB - 3, "child");
    CHECK_EQ(__atomic_add_fetch((long *)(view + 130 * GIB), 'x', __ATOMIC_SEQ_CST), 'x');
    CHECK_EQ(pread(fd, seen, 1, 130 * GIB), 1);
    CHECK_STR(seen, "x");

    view = OK(mremap(view, 150 * GIB, 200 * GIB, MREMAP_MAYMOVE));
    CHECK_STR(view + 120 * GIB - 3, "child");
    OK(mprotect(view + 160 * GIB, GIB, PROT_READ));
    CHECK_FAULTS(store(view + 160 * GIB, 1), SIGSEGV, SEGV_ACCERR);
    OK(ftruncate(fd, 170 * GIB));
    CHECK_FAULTS(load(view + 180 * GIB), SIGBUS, BUS_ADRERR);
    densely_patterned();
    return passed();
}
