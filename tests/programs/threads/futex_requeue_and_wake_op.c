// Waiters move to a second futex, and FUTEX_WAKE_OP changes that word as it wakes them.
#include "check.h"
#include <linux/futex.h>

enum { WAITERS = 3 };
static volatile int first, second = 5;

static THREAD(wait_on_first) {
    OK(syscall(SYS_futex, &first, FUTEX_WAIT_PRIVATE, 0, NULL));
    CHECK_EQ(second, 12);
    return NULL;
}

int main(void) {
    pthread_t threads[WAITERS];
    for (int i = 0; i < WAITERS; i++) threads[i] = start_thread(wait_on_first, i);
    for (int moved = 0; moved < WAITERS; usleep(500))
        moved += OK(syscall(SYS_futex, &first, FUTEX_CMP_REQUEUE_PRIVATE, 0, WAITERS, &second, 0));
    int add_7_if_5 = FUTEX_OP(FUTEX_OP_ADD, 7, FUTEX_OP_CMP_EQ, 5);
    CHECK_EQ(syscall(SYS_futex, &first, FUTEX_WAKE_OP_PRIVATE, 1, WAITERS, &second, add_7_if_5),
             WAITERS);
    CHECK_EQ(second, 12);
    for (int i = 0; i < WAITERS; i++) join_thread(threads[i]);
    return passed();
}
