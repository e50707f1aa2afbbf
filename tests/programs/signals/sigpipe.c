// Writing to a closed pipe is handled, ignored or fatal, as the program chose.
// test-signal: SIGPIPE
#include "check.h"

static volatile int handled;
static HANDLER(count) { handled++; }

int main(void) {
    int ends[2];
    struct sigaction initial;
    OK(sigaction(SIGPIPE, NULL, &initial));
    CHECK_EQ(initial.sa_handler, SIG_DFL); // Rust's runtime ignores it, which must not leak.
    OK(pipe(ends));
    OK(close(ends[0]));
    on_signal(SIGPIPE, count, 0);
    FAILS(write(ends[1], "x", 1), EPIPE);
    CHECK_EQ(handled, 1);
    signal(SIGPIPE, SIG_IGN);
    FAILS(write(ends[1], "x", 1), EPIPE);
    signal(SIGPIPE, SIG_DFL);
    say("before");
    return write(ends[1], "x", 1);
}
