// sigaltstack starts disabled, rejects bad settings, and passes to a fork but not to a thread.
#include "check.h"

static stack_t current(void) {
    stack_t stack;
    OK(sigaltstack(NULL, &stack));
    return stack;
}

static THREAD(has_none) { return (void *)(long)current().ss_flags; }

int main(void) {
    CHECK(current().ss_flags == SS_DISABLE && current().ss_size == 0);
    stack_t stack = use_alternate_stack(0);
    FAILS(sigaltstack(&(stack_t){stack.ss_sp, 0, 100}, NULL), ENOMEM);
    FAILS(sigaltstack(&(stack_t){stack.ss_sp, 0x44, stack.ss_size}, NULL), EINVAL);
    CHECK(current().ss_sp == stack.ss_sp && current().ss_flags == 0);
    CHECK_EQ(join_thread(start_thread(has_none, 0)), SS_DISABLE);

    pid_t child = OK(fork());
    if (child == 0) _exit(current().ss_sp == stack.ss_sp ? 7 : 1);
    CHECK_EXITS(child, 7);

    OK(sigaltstack(&(stack_t){stack.ss_sp, SS_DISABLE, 1}, NULL));
    CHECK(current().ss_flags == SS_DISABLE && current().ss_sp == NULL);
    return passed();
}
