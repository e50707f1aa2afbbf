// A child has its own copy of memory, and shares file offsets with its parent.
#include "check.h"

static volatile int global = 1;

int main(void) {
    int fd = create_file("file", 0);
    volatile char *page = map_pages(1, RW);
    pid_t parent = getpid();
    page[0] = 'p';
    run_branches(MANY_BRANCHES / 2);
    pid_t child = OK(fork());
    if (child == 0) {
        CHECK(getppid() == parent && getpid() != parent && gettid() == getpid());
        CHECK(global == 1 && page[0] == 'p');
        global = 2, page[0] = 'c';
        run_branches(MANY_BRANCHES);
        write_text(fd, "abc");
        say("child");
        exit(7);
    }
    global = 3;
    CHECK_EXITS(child, 7);
    CHECK(global == 3 && page[0] == 'p');
    CHECK_EQ(lseek(fd, 0, SEEK_CUR), 3);
    return passed();
}
