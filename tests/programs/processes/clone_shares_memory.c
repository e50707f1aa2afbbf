// A CLONE_VM child that is not a thread runs beside its parent, and exits alone.
// test-chaos
#include "check.h"

static volatile int turn;

static int child_main(void *argument) {
    while (turn != 1) {}
    turn = 2;
    syscall(SYS_exit_group, (long)argument);
    return 1;
}

int main(void) {
    char *stack = map_pages(16, RW) + 16 * PAGE;
    pid_t child = OK(clone(child_main, stack, CLONE_VM | SIGCHLD, (void *)7));
    turn = 1;
    while (turn != 2) {}
    CHECK_EXITS(child, 7);
    return passed();
}
