// The FS base can be moved by arch_prctl or wrfsbase, and system calls work while it is odd.
#include "check.h"
#include <asm/prctl.h>
#include <sys/auxv.h>

// Not through libc, which needs its own FS base.
static inline long raw_arch_prctl(long code, void *address) {
    long result = SYS_arch_prctl;
    asm volatile("syscall" : "+a"(result) : "D"(code), "S"(address) : "rcx", "r11", "memory");
    return result;
}

int main(void) {
    void *original, *read_back;
    long block[] = {11, 22}, seen;
    CHECK_EQ(raw_arch_prctl(ARCH_GET_FS, &original), 0);
    CHECK_EQ(original, pthread_self());

    raw_arch_prctl(ARCH_SET_FS, block);
    run_branches(MANY_BRANCHES);
    raw_arch_prctl(ARCH_GET_FS, &read_back);
    asm volatile("mov %%fs:8, %0" : "=r"(seen));
    raw_arch_prctl(ARCH_SET_FS, original);
    CHECK(read_back == block && seen == 22);
    CHECK_EQ(raw_arch_prctl(ARCH_SET_FS, (void *)-PAGE), -EPERM);

    if (machine_has(getauxval(AT_HWCAP2) & 2, "fsgsbase")) {
        asm volatile("wrfsbase %0" : : "r"(block + 1) : "memory");
        run_branches(MANY_BRANCHES);
        raw_arch_prctl(ARCH_GET_FS, &read_back);
        raw_arch_prctl(ARCH_SET_FS, original);
        CHECK_EQ(read_back, block + 1);
        asm volatile("rdfsbase %0" : "=r"(read_back));
        CHECK_EQ(read_back, original);
    }
    return passed();
}
