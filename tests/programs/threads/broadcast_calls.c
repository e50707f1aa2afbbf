// setgid, which libc repeats in every thread by signal, and membarrier work beside busy threads.
#include "check.h"
#include <linux/membarrier.h>

static _Atomic bool done;

static THREAD(keep_busy) {
    while (!done)
        if (argument) usleep(1000);
    return NULL;
}

int main(void) {
    pthread_t spinner = start_thread(keep_busy, 0), sleeper = start_thread(keep_busy, 1);
    OK(setgid(getgid()));
    long registered = syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0);
    if (machine_has(registered == 0, "membarrier"))
        OK(syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0));
    done = true;
    join_thread(spinner);
    join_thread(sleeper);
    return passed();
}
