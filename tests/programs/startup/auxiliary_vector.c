// The auxiliary vector describes the program, matches /proc, and its random bytes replay.
// test-output: varies
#include "check.h"
#include <elf.h>
#include <sys/auxv.h>

int main(int argc, char **argv) {
    CHECK_EQ(environ, argv + argc + 1);
    CHECK(getauxval(AT_PAGESZ) == PAGE && getauxval(AT_CLKTCK) == 100 && !getauxval(AT_SECURE));
    CHECK(getauxval(AT_UID) == getuid() && getauxval(AT_EGID) == getegid());
    CHECK_STR((char *)getauxval(AT_EXECFN), argv[0]);
    CHECK_STR((char *)getauxval(AT_PLATFORM), "x86_64");
    CHECK(!memcmp((void *)getauxval(AT_BASE), ELFMAG, SELFMAG));

    char **end = environ, from_proc[1024];
    while (*end) end++;
    long length = read_file("/proc/self/auxv", from_proc, sizeof from_proc);
    CHECK(length > 0 && !memcmp(from_proc, end + 1, length));

    const uint64_t *random = (void *)getauxval(AT_RANDOM);
    CHECK(random[0] && random[1]);
    say("%016lx%016lx", random[0], random[1]);
    return 0;
}
