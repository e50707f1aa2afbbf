// An exec by a thread other than the first ends the rest, and takes over the process id.
// test-chaos
// test-status: 7
#include "check.h"

static char *program;

static THREAD(work) {
    while (argument == (void *)0) {}
    while (argument == (void *)1) pause();
    char pid[16];
    sprintf(pid, "%d", getpid());
    FAILS(execl("./missing", "missing", NULL), ENOENT);
    OK(execl(program, program, pid, NULL));
    return NULL;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        CHECK(getpid() == atoi(argv[1]) && gettid() == getpid());
        say("executed");
        return 7;
    }
    program = argv[0];
    run_threads(work, 3);
    return 1;
}
