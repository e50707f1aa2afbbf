// /proc/PID/exe of another process is its program, for a parent and for a child that has just begun.
#include "check.h"

#include <spawn.h>

static void expect_program(pid_t process, const char *program) {
    char link[32];
    struct stat found, expected;
    sprintf(link, "/proc/%d/exe", process);
    CHECK_STR(realpath(link, NULL), realpath(program, NULL));
    OK(stat(link, &found));
    OK(stat(program, &expected));
    CHECK_EQ(found.st_ino, expected.st_ino);
}

int main(int argc, char **argv) {
    pid_t child = OK(fork());
    if (!child) expect_program(getppid(), argv[argc - 1]), _exit(0);
    CHECK_EXITS(child, 0);

    // The pipe closes once the child has its new program.
    int ends[2];
    OK(pipe2(ends, O_CLOEXEC));
    CHECK_EQ(posix_spawn(&child, "/bin/sleep", NULL, NULL, (char *[]){"sleep", "600", NULL}, environ), 0);
    OK(close(ends[1]));
    CHECK_EQ(read(ends[0], ends, 1), 0);
    expect_program(child, "/bin/sleep");
    OK(kill(child, SIGKILL));
    CHECK_KILLED(child, SIGKILL);
    return passed();
}
