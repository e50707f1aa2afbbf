// clone stores the thread id where asked, and clears and wakes it when the thread exits.
#include "check.h"
#include <linux/futex.h>

static volatile pid_t parent_tid, child_tid = -1, seen_by_child;

static int child(void *argument) {
    seen_by_child = child_tid;
    return argument != NULL;
}

int main(void) {
    int flags = CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                CLONE_PARENT_SETTID | CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID;
    char *stack = map_pages(4, RW) + 4 * PAGE;
    FAILS(clone(child, stack, CLONE_THREAD, NULL), EINVAL);
    for (int spin = 0; spin < 2; spin++) {
        child_tid = -1;
        pid_t tid = OK(clone(child, stack, flags, NULL, &parent_tid, NULL, &child_tid));
        CHECK_EQ(parent_tid, tid);
        for (pid_t now; (now = child_tid) != 0;)
            if (!spin) syscall(SYS_futex, &child_tid, FUTEX_WAIT, now, NULL);
        CHECK_EQ(seen_by_child, tid);
    }
    return passed();
}
