// A semaphore and a robust mutex work between processes, also when the owner exits.
// test-chaos
#include "check.h"
#include <semaphore.h>

struct shared {
    pthread_mutex_t mutex;
    sem_t held;
    int counter;
};

int main(void) {
    struct shared *shared = map_shared_page();
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    CHECK_EQ(pthread_mutex_init(&shared->mutex, &attributes), 0);
    OK(sem_init(&shared->held, 1, 0));

    pid_t child = OK(fork());
    for (int i = 0; i < 30; i++) {
        CHECK_EQ(pthread_mutex_lock(&shared->mutex), 0);
        int before = shared->counter;
        sched_yield();
        shared->counter = before + 1;
        CHECK_EQ(pthread_mutex_unlock(&shared->mutex), 0);
    }
    if (child == 0) {
        while (*(volatile int *)&shared->counter < 60) usleep(500);
        CHECK_EQ(pthread_mutex_lock(&shared->mutex), 0);
        OK(sem_post(&shared->held));
        usleep(2000);
        _exit(7);
    }
    OK(sem_wait(&shared->held));
    CHECK_EQ(pthread_mutex_lock(&shared->mutex), EOWNERDEAD);
    CHECK_EXITS(child, 7);
    return passed();
}
