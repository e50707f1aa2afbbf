// Threads hand a turn back and forth by spinning, with no system call and with or without `pause`.
#include "check.h"

enum { TURNS = 12 };
static _Atomic int turn;

static THREAD(take_turns) {
    for (int mine = (long)argument; mine < TURNS; mine += 2) {
        while (turn != mine)
            if (argument) __builtin_ia32_pause();
        turn++;
    }
    return NULL;
}

int main(void) {
    run_threads(take_turns, 2);
    CHECK_EQ(turn, TURNS);
    return passed();
}
