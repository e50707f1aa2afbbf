// Tracing a child, which would show the recorder's registers, is refused with a warning.
// test-warning: ptrace
#include "check.h"
#include <sys/ptrace.h>

int main(void) {
    int ends[2];
    OK(pipe(ends));
    pid_t child = OK(fork());
    if (child == 0) await_token(ends[0]), _exit(7);
    CHECK(ptrace(PTRACE_SEIZE, child, NULL, NULL) == 0 || errno == ENOSYS || errno == EPERM);
    send_token(ends[1]);
    CHECK_EXITS(child, 7);
    return passed();
}
