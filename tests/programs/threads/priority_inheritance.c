// A contended PI mutex, whose word the kernel writes, excludes and times out.
#include "check.h"
#include <linux/futex.h>

static pthread_mutex_t mutex;
static volatile int counter;

static THREAD(increment) {
    for (int i = 0; i < 15; i++) {
        CHECK_EQ(pthread_mutex_lock(&mutex), 0);
        CHECK_EQ(mutex.__data.__lock & FUTEX_TID_MASK, gettid());
        int before = counter;
        sched_yield();
        counter = before + 1;
        CHECK_EQ(pthread_mutex_unlock(&mutex), 0);
    }
    return NULL;
}

static THREAD(time_out) {
    return (void *)(long)pthread_mutex_timedlock(&mutex, &(struct timespec){1, 0});
}

int main(void) {
    pthread_mutexattr_t inherit;
    pthread_mutexattr_init(&inherit);
    pthread_mutexattr_setprotocol(&inherit, PTHREAD_PRIO_INHERIT);
    CHECK_EQ(pthread_mutex_init(&mutex, &inherit), 0);
    pthread_mutex_lock(&mutex);
    CHECK_EQ(join_thread(start_thread(time_out, 0)), ETIMEDOUT);

    // The timeout left the waiters bit set. Cleared, it comes back while this thread only watches.
    pthread_mutex_unlock(&mutex);
    pthread_mutex_lock(&mutex);
    pthread_t waiter = start_thread(increment, 0);
    while (!(*(volatile int *)&mutex.__data.__lock & FUTEX_WAITERS)) {}
    pthread_mutex_unlock(&mutex);
    run_threads(increment, 3);
    join_thread(waiter);
    CHECK_EQ(counter, 4 * 15);
    return passed();
}
