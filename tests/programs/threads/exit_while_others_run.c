// exit() from one thread ends those that spin, block, or are still being created.
// test-status: 3
#include "check.h"

static _Atomic int started;

static THREAD(nothing) { return NULL; }

static THREAD(work) {
    started++;
    while (argument == (void *)1) {}
    while (argument == (void *)2) pause();
    while (argument == (void *)3) run_threads(nothing, 1);
    while (started < 4) sched_yield();
    say("leaving");
    _exit(3);
}

int main(void) {
    run_threads(work, 4);
    return 0;
}
