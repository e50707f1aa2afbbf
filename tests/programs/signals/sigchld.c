// SIGCHLD names the child and its status; ignoring it leaves no zombie to wait for.
#include "check.h"

static siginfo_t seen;
static HANDLER(note) { seen = *info; }

int main(void) {
    sigset_t none;
    sigemptyset(&none);
    on_signal(SIGCHLD, note, 0);
    mask_signal(SIG_BLOCK, SIGCHLD);
    pid_t child = OK(fork());
    if (child == 0) _exit(9);
    FAILS(sigsuspend(&none), EINTR);
    CHECK(seen.si_pid == child && seen.si_code == CLD_EXITED && seen.si_status == 9);
    CHECK_EXITS(child, 9);

    signal(SIGCHLD, SIG_IGN);
    if (OK(fork()) == 0) _exit(0);
    FAILS(wait(NULL), ECHILD);
    return passed();
}
