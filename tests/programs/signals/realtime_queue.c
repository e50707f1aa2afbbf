// Real-time signals queue with their values, in order, lowest number first.
#include "check.h"

enum { EACH = 40 };
static volatile int received;

static HANDLER(check_order) {
    CHECK_EQ(info->si_code, SI_QUEUE);
    CHECK_EQ(number, SIGRTMIN + received / EACH);
    CHECK_EQ(info->si_value.sival_int, received % EACH);
    received++;
}

int main(void) {
    struct sigaction action = {.sa_sigaction = check_order, .sa_flags = SA_SIGINFO};
    sigset_t before;
    sigfillset(&action.sa_mask);
    OK(sigprocmask(SIG_BLOCK, &action.sa_mask, &before));
    OK(sigaction(SIGRTMIN, &action, NULL));
    OK(sigaction(SIGRTMIN + 1, &action, NULL));
    for (int i = 0; i < EACH; i++) {
        OK(sigqueue(getpid(), SIGRTMIN + 1, (union sigval){.sival_int = i}));
        OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
    }
    OK(sigprocmask(SIG_SETMASK, &before, NULL));
    CHECK_EQ(received, 2 * EACH);
    return passed();
}
