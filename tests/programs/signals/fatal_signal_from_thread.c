// A fatal signal that a thread sends to its own process ends it before kill returns.
#include "check.h"

static THREAD(killer) {
    usleep(20000);
    kill(getpid(), SIGTERM);
    _exit(0);
}

int main(void) {
    pid_t child = OK(fork());
    if (!child) join_thread(start_thread(killer, 0));
    CHECK_KILLED(child, SIGTERM);
    return passed();
}
