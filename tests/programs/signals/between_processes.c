// Two processes answer each other's signals, one spinning and one suspended.
#include "check.h"

enum { ROUNDS = 20 };
static volatile int received, sender;
static HANDLER(count) { sender = info->si_pid, received++; }

int main(void) {
    sigset_t none;
    sigemptyset(&none);
    on_signal(SIGUSR1, count, 0);
    pid_t child = OK(fork());
    if (child == 0) {
        for (int round = 1; round <= ROUNDS; round++) {
            while (received < round) {}
            OK(kill(sender, SIGUSR1));
        }
        _exit(7);
    }
    mask_signal(SIG_BLOCK, SIGUSR1);
    for (int round = 1; round <= ROUNDS; round++) {
        OK(kill(child, SIGUSR1));
        FAILS(sigsuspend(&none), EINTR);
        CHECK(received == round && sender == child);
    }
    CHECK_EXITS(child, 7);
    return passed();
}
