// Timers land in a loop with no system call, at the same iteration on replay.
// test-output: varies
#include "alarms.h"

static volatile long iterations, seen[5];

static HANDLER(note_progress) {
    if (alarms <= COUNT(seen)) seen[alarms - 1] = iterations;
}

int main(void) {
    start_alarms(note_progress, 0);
    while (alarms < COUNT(seen)) iterations++;
    stop_alarms();
    for (int i = 0; i < COUNT(seen); i++) say("%ld", seen[i]);
    return 0;
}
