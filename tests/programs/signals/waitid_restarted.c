// A handler that looks at the result of a `waitid` which is to be restarted sees the same in replay.
// test-output: varies
#include "check.h"

static siginfo_t result = {.si_signo = -1};
static int gate[2];

static HANDLER(look) {
    say("%d", result.si_signo);
    send_token(gate[1]);
}

int main(void) {
    OK(pipe(gate));
    pid_t child = OK(fork());
    if (child == 0) await_token(gate[0]), _exit(3);
    on_signal(SIGALRM, look, SA_RESTART);
    ualarm(50000, 0);
    OK(waitid(P_PID, child, &result, WEXITED));
    CHECK_EQ(result.si_status, 3);
    return passed();
}
