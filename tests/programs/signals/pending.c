// A blocked signal stays pending, coalesces, arrives at the unblock, and is dropped by SIG_IGN.
#include "check.h"

static volatile int handled;
static HANDLER(count) { handled++; }

int main(void) {
    on_signal(SIGUSR1, count, 0);
    mask_signal(SIG_BLOCK, SIGUSR1);
    for (int i = 0; i < 3; i++) raise(SIGUSR1);
    CHECK(handled == 0 && is_pending(SIGUSR1));
    mask_signal(SIG_UNBLOCK, SIGUSR1);
    CHECK(handled == 1 && !is_pending(SIGUSR1));

    mask_signal(SIG_BLOCK, SIGUSR1);
    raise(SIGUSR1);
    signal(SIGUSR1, SIG_IGN);
    CHECK(!is_pending(SIGUSR1));
    on_signal(SIGUSR1, count, 0);
    mask_signal(SIG_UNBLOCK, SIGUSR1);
    CHECK_EQ(handled, 1);
    return passed();
}
