// The program may close everything, one by one or as a range, and then fork and exec.
#include "check.h"

int main(int argc, char **argv) {
    if (argc > 1) return open("/dev/null", O_RDONLY) == 0 ? 7 : 1;
    for (int fd = 3; fd < 1100; fd++) close(fd);
    OK(close_range(3, ~0U, 0));
    run_branches(MANY_BRANCHES);
    pid_t child = OK(fork());
    if (child == 0) {
        OK(close_range(0, ~0U, 0));
        run_branches(MANY_BRANCHES);
        OK(execl(argv[0], argv[0], "again", NULL));
    }
    CHECK_EXITS(child, 7);
    return passed();
}
