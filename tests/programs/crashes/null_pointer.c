// A null store, millions of branches after the last system call, ends the run with SIGSEGV.
// test-signal: SIGSEGV
#include "check.h"

int *volatile nowhere;

int main(void) {
    say("before");
    run_branches(MANY_BRANCHES);
    *nowhere = 1;
    return 0;
}
