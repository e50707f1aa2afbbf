// A timer lands in a loop whose only branch is a return.
#include "alarms.h"

extern char loop_start[], loop_end[];
void return_loop(void);
ASSEMBLY(return_loop, "lea loop_start(%rip), %rax; loop_start: push %rax; ret; loop_end: ret");

static HANDLER(redirect) {
    if (SAVED(RIP) >= (long)loop_start && SAVED(RIP) < (long)loop_end) SAVED(RAX) = (long)loop_end;
}

int main(void) {
    start_alarms(redirect, 0);
    return_loop();
    stop_alarms();
    return passed();
}
