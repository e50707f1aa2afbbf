// `int 4` traps after itself. Any other interrupt that a program may not use faults before itself.
#include "check.h"

static volatile long trap, at;

static HANDLER(note) {
    trap = SAVED(TRAPNO);
    at = SAVED(RIP);
    if (trap == 13) SAVED(RIP) += 2;
}

int main(void) {
    long after;
    on_signal(SIGSEGV, note, 0);
    asm volatile("lea 1f(%%rip), %0; int $4; 1:" : "=r"(after) : : "memory");
    CHECK(trap == 4 && at == after);
    asm volatile("lea 1f(%%rip), %0; int $5; 1:" : "=r"(after) : : "memory");
    CHECK(trap == 13 && at == after - 2);
    return passed();
}
