// rt_sigreturn with no frame to read ends the run with SIGSEGV.
// test-signal: SIGSEGV
#include "check.h"

int main(void) {
    say("before");
    asm volatile("mov $64, %%esp; syscall" : : "a"(SYS_rt_sigreturn));
    return 0;
}
