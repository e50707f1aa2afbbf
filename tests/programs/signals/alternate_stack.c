// Only SA_ONSTACK handlers use the alternate stack, and a nested one continues below the first.
#include "check.h"

static stack_t stack;
static char *volatile outer_frame, *volatile inner_frame;

static HANDLER(inner) { inner_frame = __builtin_frame_address(0); }

static HANDLER(outer) {
    stack_t now;
    outer_frame = __builtin_frame_address(0);
    CHECK_EQ(((ucontext_t *)context)->uc_stack.ss_sp, stack.ss_sp);
    OK(sigaltstack(NULL, &now));
    CHECK_EQ(now.ss_flags, SS_ONSTACK);
    FAILS(sigaltstack(&stack, NULL), EPERM);
    raise(SIGUSR2);
}

int main(void) {
    stack = use_alternate_stack(0);
    on_signal(SIGUSR1, outer, SA_ONSTACK);
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        on_signal(SIGUSR2, inner, flags);
        raise(SIGUSR2);
        CHECK_EQ(is_within(inner_frame, stack), flags != 0);
        raise(SIGUSR1);
        CHECK(is_within(outer_frame, stack) && is_within(inner_frame, stack));
        CHECK(inner_frame < outer_frame);
    }
    return passed();
}
