// The profiling timers are the program's own, and fire while it computes.
#include "check.h"

static volatile int last;
static HANDLER(note) { last = number; }

static void spin_for(int timer, int number) {
    struct itimerval old;
    on_signal(number, note, 0);
    OK(setitimer(timer, &(struct itimerval){.it_value = {0, 1000}}, &old));
    CHECK(all_bytes_are(&old, 0, sizeof old));
    while (last != number) {}
}

int main(void) {
    spin_for(ITIMER_PROF, SIGPROF);
    spin_for(ITIMER_VIRTUAL, SIGVTALRM);
    return passed();
}
