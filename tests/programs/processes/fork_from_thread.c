// A fork by one of several threads has only that thread, and can start more.
// test-chaos
#include "check.h"

static _Atomic long progress;
static _Atomic bool done;

static THREAD(echo) { return argument; }

static THREAD(work) {
    if (argument) {
        while (!done) progress++;
        return NULL;
    }
    while (!progress) sched_yield();
    pid_t child = OK(fork());
    if (child == 0) {
        long before = progress;
        CHECK_EQ(gettid(), getpid());
        CHECK_EQ(join_thread(start_thread(echo, 5)), 5);
        run_branches(MANY_BRANCHES);
        CHECK_EQ(progress, before);
        _exit(7);
    }
    done = true;
    CHECK_EXITS(child, 7);
    return NULL;
}

int main(void) {
    run_threads(work, 2);
    return passed();
}
