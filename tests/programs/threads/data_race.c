// Unsynchronised updates replay exactly, whatever was lost.
// test-output: varies
#include "check.h"

enum { THREADS = 3, ROUNDS = 1000000 };
static volatile unsigned long counter, mixture;
static _Atomic long exact;

static THREAD(race) {
    for (int i = 0; i < ROUNDS; i++) {
        counter++;
        mixture = mixture * 31 + (long)argument;
        if (i % 16 == 0) exact++;
    }
    return NULL;
}

int main(void) {
    run_threads(race, THREADS);
    CHECK(counter <= THREADS * ROUNDS);
    CHECK_EQ(exact, THREADS * ROUNDS / 16);
    say("%lu %lx", counter, mixture);
    return 0;
}
