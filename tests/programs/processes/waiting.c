// wait4, waitid and a pidfd report a child, and the program has no children but its own.
#include "check.h"

int main(void) {
    int ends[2], status;
    siginfo_t info;
    struct rusage usage = {};
    FAILS(waitpid(-1, NULL, __WALL | WNOHANG), ECHILD);
    OK(pipe(ends));
    pid_t child = OK(fork());
    if (child == 0) await_token(ends[0]), _exit(7);

    struct pollfd exited = {OK(syscall(SYS_pidfd_open, child, 0)), POLLIN, 0};
    CHECK_EQ(waitpid(child, &status, WNOHANG), 0);
    CHECK_EQ(poll(&exited, 1, 0), 0);
    OK(syscall(SYS_pidfd_send_signal, exited.fd, 0, NULL, 0));
    send_token(ends[1]);
    CHECK_EQ(poll(&exited, 1, -1), 1);
    OK(waitid(P_PID, child, &info, WEXITED | WNOWAIT));
    CHECK(info.si_pid == child && info.si_code == CLD_EXITED && info.si_status == 7);
    CHECK_EQ(wait4(-1, &status, 0, &usage), child);
    CHECK(WEXITSTATUS(status) == 7 && usage.ru_maxrss > 0);
    FAILS(wait(NULL), ECHILD);
    return passed();
}
