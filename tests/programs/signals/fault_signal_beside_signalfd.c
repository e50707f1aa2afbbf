// A blocked fault signal that no open signalfd waits for stays pending.
#include "check.h"

#include <sys/signalfd.h>

int main(void) {
    sigset_t set = set_of(SIGFPE), other = set_of(SIGBUS);
    mask_signal(SIG_BLOCK, SIGFPE);
    OK(signalfd(-1, &other, 0));
    OK(close(OK(signalfd(-1, &set, 0))));
    OK(raise(SIGFPE));
    CHECK(is_pending(SIGFPE));
    return passed();
}
