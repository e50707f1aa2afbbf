// /proc/self/exe is the program by every route: readlink, open and stat, by pid or from a folder.
#include "check.h"

static struct stat program;

static void check_route(int folder, const char *name, const char *expected) {
    char target[PATH_MAX] = "", cut[4] = "...";
    struct stat status;
    CHECK_EQ(readlinkat(folder, name, target, sizeof target), strlen(expected));
    CHECK_STR(target, expected);
    CHECK_EQ(readlinkat(folder, name, cut, 1), 1);
    CHECK_STR(cut, "/..");
    OK(fstatat(folder, name, &status, 0));
    CHECK_EQ(status.st_ino, program.st_ino);
    OK(fstat(OK(openat(folder, name, O_RDONLY)), &status));
    CHECK_EQ(status.st_ino, program.st_ino);
}

int main(int argc, char **argv) {
    char by_pid[32], *path = realpath(argv[argc - 1], NULL);
    OK(stat(path, &program));
    sprintf(by_pid, "/proc/%d/exe", getpid());
    CHECK_STR(realpath("/proc/self/exe", NULL), path);
    check_route(AT_FDCWD, "/proc/self/exe", path);
    check_route(AT_FDCWD, by_pid, path);
    check_route(AT_FDCWD, "/proc/thread-self/exe", path);
    check_route(OK(open("/proc/self", O_RDONLY)), "exe", path);
    return passed();
}
