// Short detached threads come and go, reusing each other's stacks.
#include "check.h"
#include <semaphore.h>

enum { THREADS = 40 };
static sem_t finished;
static _Atomic long sum;

static THREAD(add) {
    sum += (long)argument;
    OK(sem_post(&finished));
    return NULL;
}

int main(void) {
    OK(sem_init(&finished, 0, 2));
    for (int i = 1; i <= THREADS; i++) {
        OK(sem_wait(&finished));
        CHECK_EQ(pthread_detach(start_thread(add, i)), 0);
    }
    for (int i = 0; i < 2; i++) OK(sem_wait(&finished));
    CHECK_EQ(sum, THREADS * (THREADS + 1) / 2);
    return passed();
}
