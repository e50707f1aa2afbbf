// A MAP_GROWSDOWN mapping grows at a touch below it, until it nears another or the stack's limit.
#include "check.h"

#define GROWING (MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN)
#define MIB (1L << 20)

static void expect_fault(volatile char *address) {
    pid_t child = OK(fork());
    if (!child) *address = 1, _exit(0);
    CHECK_KILLED(child, SIGSEGV);
}

int main(void) {
    struct rlimit limit;
    OK(getrlimit(RLIMIT_STACK, &limit));
    OK(setrlimit(RLIMIT_STACK, &(struct rlimit){4 * MIB, limit.rlim_max}));
    OK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}));
    char *top = (char *)0x200000000000;
    CHECK_EQ(mmap(top, PAGE, RW, GROWING | MAP_FIXED_NOREPLACE, -1, 0), top);
    for (long page = 1; page <= 20; page++) top[-page * PAGE] = page;
    CHECK(top[-20 * PAGE] == 20 && all_bytes_are(top - 100 * PAGE, 0, 80 * PAGE));

    int ends[2];
    OK(pipe(ends));
    write_text(ends[1], "grown");
    CHECK_EQ(read(ends[0], top - 110 * PAGE, 5), 5);
    CHECK_STR(top - 110 * PAGE, "grown");

    expect_fault(top - 5 * MIB);
    OK(mmap(top - 3 * MIB, PAGE, RW, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    expect_fault(top - 3 * MIB + 2 * PAGE);
    top[-MIB] = 1;
    OK(mprotect(top, PAGE, PROT_READ | PROT_GROWSDOWN));
    expect_fault(top - MIB);

    FAILS(mmap(NULL, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_GROWSDOWN, -1, 0), EINVAL);
    return passed();
}
