// A frame that would not fit on the alternate stack is fatal, even with writable memory below.
// test-signal: SIGSEGV
#include "check.h"

static stack_t stack;

// Nests from near the bottom, so that it is the next frame that overflows and not this function.
static HANDLER(nest) {
    CHECK(is_within(__builtin_frame_address(0), stack));
    long call = SYS_kill;
    asm volatile("mov %3, %%rsp; syscall; ud2"
                 : "+a"(call) : "D"(getpid()), "S"(SIGUSR2), "r"(stack.ss_sp + 512) : "rcx", "r11");
}

static HANDLER(never_runs) { _exit(1); }

int main(void) {
    stack = (stack_t){map_pages(32, RW) + 16 * PAGE, 0, 16 * PAGE};
    OK(sigaltstack(&stack, NULL));
    on_signal(SIGUSR1, nest, SA_ONSTACK);
    on_signal(SIGUSR2, never_runs, SA_ONSTACK);
    say("before");
    raise(SIGUSR1);
    return 0;
}
