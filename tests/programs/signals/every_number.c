// Every signal that can be caught reaches its handler: the recorder keeps none for itself.
#include "check.h"

static volatile int last;

static HANDLER(note) {
    CHECK(info->si_signo == number && info->si_code == SI_USER);
    CHECK(info->si_pid == getpid() && info->si_uid == getuid());
    last = number;
}

int main(void) {
    for (int number = 1; number <= SIGRTMAX; number++) {
        bool kept_by_libc = number > SIGSYS && number < SIGRTMIN;
        if (number == SIGKILL || number == SIGSTOP || kept_by_libc) continue;
        on_signal(number, note, 0);
        OK(kill(getpid(), number));
        CHECK_EQ(last, number);
    }
    return passed();
}
