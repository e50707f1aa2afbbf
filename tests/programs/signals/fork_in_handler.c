// Both sides of a fork inside a handler return through the frame; pending signals stay behind.
#include "check.h"

static volatile pid_t child = -1;
static HANDLER(split) { child = OK(fork()); }

int main(void) {
    mask_signal(SIG_BLOCK, SIGUSR2);
    raise(SIGUSR2);
    use_alternate_stack(0);
    on_signal(SIGUSR1, split, SA_ONSTACK);
    raise(SIGUSR1);
    CHECK(!is_blocked(SIGUSR1) && is_blocked(SIGUSR2));
    CHECK_EQ(is_pending(SIGUSR2), child != 0);
    if (child == 0) _exit(7);
    CHECK_EXITS(child, 7);
    return passed();
}
