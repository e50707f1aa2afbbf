// SS_AUTODISARM clears the alternate stack during a handler, and the return brings it back.
#include "check.h"

#define AUTODISARM ((int)(1U << 31))

static stack_t stack;
static volatile bool handled;

static HANDLER(inspect) {
    stack_t now;
    CHECK(is_within(&now, stack));
    OK(sigaltstack(NULL, &now));
    CHECK_EQ(now.ss_flags, SS_DISABLE);
    use_alternate_stack(0);
    handled = true;
}

int main(void) {
    stack_t now;
    stack = use_alternate_stack(AUTODISARM);
    on_signal(SIGUSR1, inspect, SA_ONSTACK);
    raise(SIGUSR1);
    OK(sigaltstack(NULL, &now));
    CHECK(handled && now.ss_sp == stack.ss_sp && now.ss_flags == AUTODISARM);
    return passed();
}
