// A blocked fault signal that a signalfd waits for stays pending, and the recorder names its limit.
// test-warning: cannot be passed to its signalfd
#include "check.h"

#include <sys/signalfd.h>

int main(void) {
    sigset_t set = set_of(SIGFPE);
    mask_signal(SIG_BLOCK, SIGFPE);
    OK(signalfd(-1, &set, 0));
    OK(raise(SIGFPE));
    CHECK(is_pending(SIGFPE));
    return passed();
}
