// Lines that threads write to one descriptor come out in the same order on replay.
// test-output: varies
#include "check.h"

static THREAD(chatter) {
    for (int i = 0; i < 20; i++) say("thread %ld line %d", (long)argument, i);
    return NULL;
}

int main(void) {
    run_threads(chatter, 4);
    return 0;
}
