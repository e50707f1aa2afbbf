// Blocked signals are read from a signalfd, which polls as ready, and no handler runs.
#include "alarms.h"
#include <sys/signalfd.h>

static HANDLER(never_runs) { FAIL("signal %d was delivered", number); }

int main(void) {
    sigset_t set = set_of(SIGUSR1);
    sigaddset(&set, SIGALRM);
    on_signal(SIGUSR1, never_runs, 0);
    OK(sigprocmask(SIG_BLOCK, &set, NULL));
    struct pollfd ready = {OK(signalfd(-1, &set, 0)), POLLIN, 0};
    struct signalfd_siginfo got[2];

    CHECK_EQ(poll(&ready, 1, 0), 0);
    OK(sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 77}));
    CHECK_EQ(poll(&ready, 1, -1), 1);
    CHECK_EQ(read(ready.fd, got, sizeof got), sizeof got[0]);
    CHECK(got[0].ssi_signo == SIGUSR1 && got[0].ssi_int == 77 && !is_pending(SIGUSR1));

    set_alarm_us(1000);
    CHECK_EQ(read(ready.fd, got, sizeof got), sizeof got[0]);
    CHECK_EQ(got[0].ssi_signo, SIGALRM);
    return passed();
}
