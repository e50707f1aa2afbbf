// A vfork parent resumes at the child's exec, or at its crash, and sees a failed exec's errno.
// test-chaos
#include "check.h"

static volatile int error;

int main(int argc, char **argv) {
    if (argc > 1) return await_token(STDIN_FILENO), 7;
    int ends[2];
    OK(pipe(ends));
    pid_t child = vfork();
    if (child == 0) {
        execl("./missing", "missing", NULL);
        error = errno;
        dup2(ends[0], STDIN_FILENO);
        execl(argv[0], argv[0], "again", NULL);
        _exit(1);
    }
    CHECK_EQ(error, ENOENT);
    send_token(ends[1]);
    CHECK_EXITS(child, 7);

    child = vfork();
    if (child == 0) __builtin_trap();
    CHECK_KILLED(child, SIGILL);
    return passed();
}
