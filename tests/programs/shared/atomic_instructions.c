// Read-modify-write instructions stay atomic between processes that really run at once.
// test-output: varies
#include "check.h"

enum { PROCESSES = 2, ROUNDS = 20000 };

struct counters {
    _Atomic long arrived, added, swapped, lock;
    volatile long guarded, racy;
};

int main(void) {
    struct counters *shared = map_shared_page();
    pid_t child = OK(fork());
    unsigned long observed = 0;
    for (shared->arrived++; shared->arrived < PROCESSES;) sched_yield();
    for (int i = 0; i < ROUNDS; i++) {
        observed = observed * 31 + shared->added++;
        long old = shared->swapped;
        while (!__atomic_compare_exchange_n(&shared->swapped, &old, old + 1, false, 5, 5)) {}
        while (__atomic_exchange_n(&shared->lock, 1, __ATOMIC_ACQUIRE)) __builtin_ia32_pause();
        shared->guarded++;
        shared->lock = 0;
        shared->racy++;
    }
    if (child) CHECK_EXITS(child, 0);
    say("%lx %ld", observed, shared->racy);
    if (child == 0) return 0;
    CHECK_EQ(shared->added, PROCESSES * ROUNDS);
    CHECK_EQ(shared->swapped, PROCESSES * ROUNDS);
    CHECK_EQ(shared->guarded, PROCESSES * ROUNDS);
    return 0;
}
