// A program runs under the largest stack limit, where the kernel lays memory out differently.
#include "check.h"

int main(int argc, char **argv) {
    struct rlimit limit;
    OK(getrlimit(RLIMIT_STACK, &limit));
    if (argc == 1) {
        limit.rlim_cur = limit.rlim_max;
        OK(setrlimit(RLIMIT_STACK, &limit));
        OK(execl(argv[0], argv[0], "again", NULL));
    }
    CHECK_EQ(limit.rlim_cur, limit.rlim_max);
    long size = limit.rlim_cur > 64 << 20 ? 32 << 20 : limit.rlim_cur / 2;
    volatile char *deep = __builtin_alloca(size);
    for (long at = size - 1; at >= 0; at -= 64 * PAGE) deep[at] = 1;
    return passed();
}
