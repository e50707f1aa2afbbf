// A program executes itself through /proc, keeping its pid, even after its file is deleted.
#include "check.h"

int main(int argc, char **argv) {
    char pid[16], by_pid[32];
    sprintf(pid, "%d", getpid());
    sprintf(by_pid, "/proc/%s/exe", pid);
    say("%s with %d", argv[0], argc);
    if (argc > 1) CHECK_STR(argv[1], pid);
    if (argc == 1) OK(execl("/proc/self/exe", "another name", pid, NULL));
    if (argc == 2) {
        OK(unlink("exec_self"));
        OK(execl(by_pid, "", pid, "", NULL));
    }
    return passed();
}
