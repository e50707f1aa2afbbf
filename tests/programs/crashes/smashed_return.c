// A return to an overwritten, non-canonical address ends the run with SIGSEGV.
// test-signal: SIGSEGV
#include "check.h"

void smash(void);
ASSEMBLY(smash, "movabs $0x4141414141414141, %rax; mov %rax, (%rsp); ret");

int main(void) {
    say("before");
    smash();
    return 0;
}
