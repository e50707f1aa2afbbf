// Buffers and paths may touch an unusable page, and a failing call's partial writes replay.
// test-output: varies
#include "check.h"

int main(void) {
    char *edge = map_pages(2, RW) + PAGE;
    OK(mprotect(edge, PAGE, PROT_NONE));
    int fd = create_file(strcpy(edge - 5, "file"), 0);
    write_text(fd, "abc");
    CHECK_EQ(pread(fd, edge - 3, 1000, 0), 3);
    CHECK(!memcmp(edge - 3, "abc", 3));

    OK(ftruncate(fd, 2 * PAGE));
    CHECK_EQ(pread(fd, edge - PAGE, 2 * PAGE, 0), PAGE);
    CHECK_STR(edge - PAGE, "abc");

    FAILS(syscall(SYS_uname, edge - 64), EFAULT);
    say("left behind: '%.5s'", edge - 64);
    return 0;
}
