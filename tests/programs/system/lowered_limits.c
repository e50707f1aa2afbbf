// Limits that the program lowers bind it, and do not stop the recording.
#include "check.h"

static void lower(int resource, rlim_t value) {
    struct rlimit limit;
    OK(setrlimit(resource, &(struct rlimit){value, value}));
    OK(getrlimit(resource, &limit));
    CHECK(limit.rlim_cur == value && limit.rlim_max == value);
}

int main(void) {
    int fd = create_file("file", 0);
    mask_signal(SIG_BLOCK, SIGXFSZ);
    lower(RLIMIT_FSIZE, 4);
    CHECK_EQ(write(fd, "abcdef", 6), 4);
    FAILS(write(fd, "ef", 2), EFBIG);
    CHECK(is_pending(SIGXFSZ));
    lower(RLIMIT_NOFILE, 0);
    FAILS(dup(fd), EMFILE);
    lower(RLIMIT_CORE, 0);
    run_branches(MANY_BRANCHES);
    CHECK_STR(map_file(fd, 1, PROT_READ, MAP_PRIVATE), "abcd");
    pid_t child = OK(fork());
    if (child == 0) run_branches(MANY_BRANCHES), _exit(7);
    CHECK_EXITS(child, 7);
    return passed();
}
