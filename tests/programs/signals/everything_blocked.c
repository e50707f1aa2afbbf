// With all signals blocked or ignored the program runs on, and a sent SIGSEGV stays pending.
#include "check.h"

static volatile int handled;
static HANDLER(count) { handled++; }

int main(void) {
    uint64_t all = -1, mask;
    on_signal(SIGSEGV, count, 0);
    OK(syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, NULL, 8));
    OK(kill(getpid(), SIGSEGV));
    run_branches(MANY_BRANCHES);
    OK(syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &mask, 8));
    CHECK_EQ(~mask, 1 << (SIGKILL - 1) | 1 << (SIGSTOP - 1));
    CHECK(handled == 0 && is_pending(SIGSEGV));
    mask_signal(SIG_UNBLOCK, SIGSEGV);
    CHECK_EQ(handled, 1);

    for (int number = 1; number <= SIGRTMAX; number++) signal(number, SIG_IGN);
    OK(kill(getpid(), SIGSEGV));
    run_branches(MANY_BRANCHES);
    CHECK_EQ(handled, 1);
    return passed();
}
