// clone3 forks with a pidfd and a chosen exit signal.
#include "check.h"
#include <linux/sched.h>

int main(void) {
    int pidfd = -1;
    pid_t in_parent = 0, in_child = 0;
    mask_signal(SIG_BLOCK, SIGUSR1);
    struct clone_args arguments = {
        .flags = CLONE_PIDFD | CLONE_PARENT_SETTID | CLONE_CHILD_SETTID,
        .pidfd = (long)&pidfd,
        .parent_tid = (long)&in_parent,
        .child_tid = (long)&in_child,
        .exit_signal = SIGUSR1,
    };
    pid_t child = syscall(SYS_clone3, &arguments, sizeof arguments);
    // Container runtimes refuse it with ENOSYS.
    if (!machine_has(child != -1 || errno != ENOSYS, "clone3")) return 0;
    if (OK(child) == 0) _exit(in_child == getpid() ? 7 : 1);
    CHECK(in_parent == child && in_child == 0);
    CHECK_EQ(poll(&(struct pollfd){pidfd, POLLIN, 0}, 1, -1), 1);
    CHECK_EXITS(child, 7);
    CHECK(is_pending(SIGUSR1));
    return passed();
}
