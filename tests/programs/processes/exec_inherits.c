// An exec keeps masks, pending and ignored signals, limits and descriptors, and resets the rest.
#include "check.h"

static HANDLER(never_runs) { _exit(1); }

int main(int argc, char **argv) {
    if (argc == 1) {
        OK(dup2(STDOUT_FILENO, 10));
        OK(dup3(STDOUT_FILENO, 11, O_CLOEXEC));
        on_signal(SIGUSR1, never_runs, 0);
        on_signal(SIGBUS, never_runs, 0);
        signal(SIGPIPE, SIG_IGN);
        signal(SIGSEGV, SIG_IGN);
        mask_signal(SIG_BLOCK, SIGUSR1);
        mask_signal(SIG_BLOCK, SIGBUS);
        raise(SIGUSR1);
        use_alternate_stack(0);
        OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){40, 50}));
        alarm(1000);
        OK(execle(argv[0], argv[0], "again", NULL, (char *[]){NULL}));
    }
    stack_t stack;
    struct rlimit limit;
    CHECK_EQ(environ[0], NULL);
    write_text(10, "through a kept descriptor\n");
    FAILS(fcntl(11, F_GETFD), EBADF);
    CHECK(is_blocked(SIGUSR1) && is_pending(SIGUSR1) && is_blocked(SIGBUS) && !is_blocked(SIGSEGV));
    CHECK(signal(SIGUSR1, SIG_IGN) == SIG_DFL && signal(SIGBUS, SIG_IGN) == SIG_DFL);
    CHECK(signal(SIGPIPE, SIG_DFL) == SIG_IGN && signal(SIGSEGV, SIG_DFL) == SIG_IGN);
    OK(sigaltstack(NULL, &stack));
    CHECK_EQ(stack.ss_flags, SS_DISABLE);
    OK(getrlimit(RLIMIT_NOFILE, &limit));
    CHECK(limit.rlim_cur == 40 && limit.rlim_max == 50);
    CHECK(alarm(0) > 800);
    return passed();
}
