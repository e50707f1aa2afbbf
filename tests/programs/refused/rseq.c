// rseq, which libc always tries, either works or is absent, and earns no warning.
#include "check.h"

int main(void) {
    static uint32_t area[8] __attribute__((aligned(32))) = {0, -1};
    if (syscall(SYS_rseq, area, sizeof area, 0, 0x53053053) == 0)
        CHECK(area[1] < CPU_SETSIZE);
    else
        CHECK(errno == ENOSYS || errno == EINVAL || errno == EBUSY);
    CHECK(sched_getcpu() >= 0);
    return passed();
}
