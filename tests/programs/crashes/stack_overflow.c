// With no room for a signal frame, a stack overflow kills even a program that has a handler.
// test-signal: SIGSEGV
#include "check.h"

void recurse_forever(void);
ASSEMBLY(recurse_forever, "sub $248, %rsp; call recurse_forever");

static HANDLER(never_runs) { _exit(1); }

int main(void) {
    on_signal(SIGSEGV, never_runs, 0);
    say("before");
    recurse_forever();
    return 0;
}
