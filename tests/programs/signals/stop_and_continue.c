// A parent sees its child stop and continue, and the child's blocked call carries on.
#include "check.h"

static volatile int continued;
static HANDLER(count) { continued++; }

int main(void) {
    int ends[2];
    OK(pipe(ends));
    on_signal(SIGCONT, count, SA_RESTART);
    pid_t child = OK(fork());
    if (child == 0) {
        raise(SIGSTOP);
        CHECK_EQ(continued, 1);
        signal(SIGCONT, SIG_DFL);
        raise(SIGTSTP);
        CHECK_EQ(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, 1000000), 1);
        _exit(7);
    }
    CHECK_EQ(wait_status(child, WUNTRACED), W_STOPCODE(SIGSTOP));
    OK(kill(child, SIGCONT));
    CHECK_EQ(wait_status(child, WUNTRACED), W_STOPCODE(SIGTSTP));
    for (int i = 0; i < 3; i++) {
        OK(kill(child, SIGCONT));
        CHECK(WIFCONTINUED(wait_status(child, WCONTINUED)));
        usleep(2000);
        OK(kill(child, SIGSTOP));
        CHECK_EQ(wait_status(child, WUNTRACED), W_STOPCODE(SIGSTOP));
    }
    OK(kill(child, SIGCONT));
    send_token(ends[1]);
    CHECK_EXITS(child, 7);
    return passed();
}
