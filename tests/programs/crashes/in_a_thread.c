// One thread's crash ends the threads that are spinning and those that are blocked.
// test-signal: SIGILL
// test-chaos
#include "check.h"

static _Atomic int started;

static THREAD(work) {
    started++;
    while (argument == (void *)1) {}
    while (argument == (void *)2) pause();
    while (started < 3) sched_yield();
    say("before");
    __builtin_trap();
}

int main(void) {
    run_threads(work, 3);
    return 0;
}
