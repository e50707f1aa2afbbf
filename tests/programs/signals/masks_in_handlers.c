// sa_mask, SA_NODEFER and SA_RESETHAND decide what nests, and an edited uc_sigmask takes effect.
#include "check.h"

static char order[16];
static volatile int length, depth;

static HANDLER(inner) { order[length++] = 'i'; }

static HANDLER(outer) {
    order[length++] = '(';
    if (depth++ == 0) raise(SIGUSR2), raise(SIGUSR1);
    order[length++] = ')';
}

static HANDLER(block_on_return) { sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGHUP); }

static const char *order_with(int flags, int masked) {
    struct sigaction action = {.sa_sigaction = outer, .sa_mask = set_of(masked)};
    action.sa_flags = SA_SIGINFO | flags;
    OK(sigaction(SIGUSR1, &action, NULL));
    length = depth = 0;
    raise(SIGUSR1);
    asm volatile("" : : : "memory");
    order[length] = 0;
    return order;
}

int main(void) {
    on_signal(SIGUSR2, inner, 0);
    CHECK_STR(order_with(0, SIGHUP), "(i)()");
    CHECK_STR(order_with(SA_NODEFER, SIGHUP), "(i())");
    CHECK_STR(order_with(SA_NODEFER, SIGUSR2), "(())i");
    CHECK(!is_blocked(SIGHUP));

    on_signal(SIGUSR1, block_on_return, SA_RESETHAND);
    raise(SIGUSR1);
    CHECK(is_blocked(SIGHUP) && !is_blocked(SIGUSR1));
    CHECK_EQ(signal(SIGUSR1, SIG_IGN), SIG_DFL);
    return passed();
}
