// A process that shares its parent's memory dies of SIGKILL, and the parent goes on.
#include <linux/futex.h>

#include "check.h"

static int word, ready[2];

static int kill_self(void *unused) { return (void)unused, syscall(SYS_kill, syscall(SYS_getpid), SIGKILL); }

static int kill_group(void *unused) {
    return (void)unused, syscall(SYS_setpgid, 0, 0) || syscall(SYS_kill, 0, SIGKILL);
}

static int sleep_for_good(void *unused) {
    (void)unused;
    syscall(SYS_write, ready[1], "t", 1);
    for (;;) syscall(SYS_pause);
    return 0;
}

static int spin_for_good(void *flag) {
    for (;;) *(volatile int *)flag = 1;
    return 0;
}

static pid_t start(int (*function)(void *), void *argument, int flags) {
    word = 1;
    flags |= CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD;
    return OK(clone(function, map_pages(16, RW) + 16 * PAGE, flags, argument, NULL, NULL, &word));
}

static void await_word(void) {
    while (*(volatile int *)&word) syscall(SYS_futex, &word, FUTEX_WAIT, 1, NULL);
}

int main(void) {
    OK(pipe(ready));
    pid_t child = start(kill_self, NULL, 0);
    await_word();
    CHECK_KILLED(child, SIGKILL);
    CHECK_KILLED(start(kill_self, NULL, CLONE_VFORK), SIGKILL);
    CHECK_KILLED(start(kill_group, NULL, CLONE_VFORK), SIGKILL);

    volatile int started = 0;
    child = start(spin_for_good, (void *)&started, 0);
    while (!started) sched_yield();
    OK(kill(child, SIGKILL));
    CHECK_KILLED(child, SIGKILL);
    CHECK_EQ(word, 0);

    child = start(sleep_for_good, NULL, 0);
    await_token(ready[0]);
    FAILS(syscall(SYS_futex, &word, FUTEX_WAIT, 2, NULL), EAGAIN);
    OK(kill(child, SIGKILL));
    await_word();
    CHECK_KILLED(child, SIGKILL);
    return passed();
}
