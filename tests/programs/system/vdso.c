// A program that finds the vDSO for itself, as Go does, gets times that replay.
// test-output: varies
#include "check.h"
#include <dlfcn.h>
#include <elf.h>
#include <sys/auxv.h>

int main(void) {
    // Linux may be booted without one, and then programs make the system call.
    int (*get_time)(clockid_t, struct timespec *) = clock_gettime;
    if (machine_has(getauxval(AT_SYSINFO_EHDR), "the vDSO")) {
        CHECK(!memcmp((void *)getauxval(AT_SYSINFO_EHDR), ELFMAG, SELFMAG));
        void *vdso = dlopen("linux-vdso.so.1", RTLD_NOW | RTLD_NOLOAD);
        CHECK(vdso);
        CHECK((get_time = dlvsym(vdso, "__vdso_clock_gettime", "LINUX_2.6")));
    }
    struct timespec first, now;
    long calls = 0;
    CHECK_EQ(get_time(CLOCK_MONOTONIC, &first), 0);
    do {
        CHECK_EQ(get_time(CLOCK_MONOTONIC, &now), 0);
        calls++;
    } while (now.tv_sec == first.tv_sec && now.tv_nsec - first.tv_nsec < 200000);
    say("%ld calls until %ld", calls, now.tv_nsec);
    return 0;
}
