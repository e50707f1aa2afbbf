// Futex waits check the word, time out, and are woken only by a matching bitset.
#include "check.h"
#include <linux/futex.h>

static int word;

static long futex(int operation, int value, const struct timespec *timeout, int bits) {
    return syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, timeout, NULL, bits);
}

static THREAD(wait_for_bit_2) { return (void *)futex(FUTEX_WAIT_BITSET, 0, NULL, 2); }

int main(void) {
    FAILS(futex(FUTEX_WAIT, 1, NULL, 0), EAGAIN);
    FAILS(futex(FUTEX_WAIT, 0, &(struct timespec){0, 1000000}, 0), ETIMEDOUT);
    FAILS(futex(FUTEX_WAIT_BITSET, 0, &(struct timespec){1, 0}, -1), ETIMEDOUT);
    FAILS(futex(FUTEX_WAIT_BITSET, 0, NULL, 0), EINVAL);
    CHECK_EQ(futex(FUTEX_WAKE, 1, NULL, 0), 0);

    pthread_t waiter = start_thread(wait_for_bit_2, 0);
    do {
        usleep(500);
        CHECK_EQ(futex(FUTEX_WAKE_BITSET, 1, NULL, 5), 0);
    } while (OK(futex(FUTEX_WAKE_BITSET, 1, NULL, 6)) == 0);
    CHECK_EQ(join_thread(waiter), 0);
    return passed();
}
