// Parent and child spin on each other's stores, and the number of spins replays.
// test-output: varies
#include "check.h"

enum { TURNS = 10 };

int main(void) {
    volatile int *turn = map_shared_page();
    pid_t child = OK(fork());
    long spins = 0;
    for (int mine = child ? 1 : 0; mine < TURNS; mine += 2) {
        while (*turn != mine) spins++;
        *turn = mine + 1;
    }
    if (child == 0) _exit(7);
    CHECK_EXITS(child, 7);
    say("%ld spins", spins);
    return 0;
}
