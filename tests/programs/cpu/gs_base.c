// The GS base starts at zero, belongs to the program, and is kept for each thread.
// test-chaos
#include "check.h"
#include <asm/prctl.h>
#include <sys/auxv.h>

static THREAD(use_gs) {
    long cells[2] = {0, (long)argument}, seen;
    void *base;
    if (argument && machine_has(getauxval(AT_HWCAP2) & 2, "fsgsbase"))
        asm volatile("wrgsbase %0" : : "r"(cells) : "memory");
    else
        OK(syscall(SYS_arch_prctl, ARCH_SET_GS, cells));
    for (int i = 0; i < 20; i++) {
        sched_yield();
        asm volatile("incq %%gs:0; mov %%gs:8, %0" : "=r"(seen) : : "memory");
        CHECK_EQ(seen, argument);
    }
    OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK(base == cells && cells[0] == 20);
    return NULL;
}

int main(void) {
    long base = -1;
    run_threads(use_gs, 3);
    OK(syscall(SYS_arch_prctl, ARCH_GET_GS, &base));
    CHECK_EQ(base, 0);
    return passed();
}
