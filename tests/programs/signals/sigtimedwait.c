// sigtimedwait takes a pending or a later signal with its details, or times out.
#include "alarms.h"

int main(void) {
    sigset_t set = set_of(SIGUSR1);
    sigaddset(&set, SIGALRM);
    OK(sigprocmask(SIG_BLOCK, &set, NULL));
    siginfo_t info;
    FAILS(sigtimedwait(&set, &info, &(struct timespec){0, 1000000}), EAGAIN);
    OK(sigqueue(getpid(), SIGUSR1, (union sigval){.sival_int = 5}));
    CHECK_EQ(sigwaitinfo(&set, &info), SIGUSR1);
    CHECK(info.si_value.sival_int == 5 && info.si_pid == getpid());
    set_alarm_us(1000);
    CHECK_EQ(sigwaitinfo(&set, &info), SIGALRM);
    CHECK_EQ(info.si_code, SI_KERNEL);
    return passed();
}
