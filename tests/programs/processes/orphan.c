// A grandchild in its own session outlives its parent, and is adopted by a subreaper.
#include "check.h"

int main(void) {
    pid_t top = getpid();
    OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
    mask_signal(SIG_BLOCK, SIGUSR1);
    pid_t child = OK(fork());
    if (child == 0) {
        int ready[2];
        OK(pipe(ready));
        if (OK(fork())) await_token(ready[0]), _exit(1);
        CHECK_EQ(setsid(), getpid());
        CHECK(getsid(0) == getpid() && getpgrp() == getpid());
        OK(prctl(PR_SET_PDEATHSIG, SIGUSR1));
        send_token(ready[1]);
        sigset_t death = set_of(SIGUSR1);
        CHECK_EQ(sigwaitinfo(&death, NULL), SIGUSR1);
        CHECK_EQ(getppid(), top);
        say("orphan");
        _exit(2);
    }
    int status;
    CHECK_EXITS(child, 1);
    OK(wait(&status));
    CHECK_EQ(status, W_EXITCODE(2, 0));
    return passed();
}
