// A thread is made after a vfork child has ended, but before the child's parent has run again.
#include "check.h"

#include <semaphore.h>

#define ROUNDS 20

static sem_t has_resumed;

static THREAD(await_parent) {
    CHECK_EQ(sem_wait(&has_resumed), 0);
    return NULL;
}

static THREAD(parent) {
    // On one processor, this thread now runs only when no other can.
    CHECK_EQ(sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}), 0);
    if (vfork() == 0) {
        usleep(2000);
        _exit(0);
    }
    CHECK_EQ(sem_post(&has_resumed), 0);
    return NULL;
}

int main(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK_EQ(sem_init(&has_resumed, 0, 0), 0);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_t first, second;
        CHECK_EQ(pthread_create(&first, NULL, parent, NULL), 0);
        while (wait(NULL) < 0)
            usleep(200);
        CHECK_EQ(pthread_create(&second, NULL, await_parent, NULL), 0);
        CHECK_EQ(pthread_join(second, NULL), 0);
        CHECK_EQ(pthread_join(first, NULL), 0);
    }
    return passed();
}
