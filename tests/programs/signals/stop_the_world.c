// A collector parks busy threads in a handler, and they make no progress until released.
#include "check.h"
#include <semaphore.h>

enum { WORKERS = 2 };
static _Atomic long progress;
static _Atomic bool done;
static sem_t acknowledged;

static HANDLER(resume) {}

static HANDLER(park) {
    sigset_t only_resume = set_of(SIGUSR1);
    sem_post(&acknowledged);
    sigsuspend(&only_resume);
    sem_post(&acknowledged);
}

static THREAD(work) {
    while (!done) progress++;
    return NULL;
}

static void signal_all(pthread_t *threads, int number) {
    for (int i = 0; i < WORKERS; i++) CHECK_EQ(pthread_kill(threads[i], number), 0);
    for (int i = 0; i < WORKERS; i++) OK(sem_wait(&acknowledged));
}

int main(void) {
    pthread_t threads[WORKERS];
    OK(sem_init(&acknowledged, 0, 0));
    on_signal(SIGUSR1, park, 0);
    on_signal(SIGUSR2, resume, 0);
    mask_signal(SIG_BLOCK, SIGUSR2);
    for (int i = 0; i < WORKERS; i++) threads[i] = start_thread(work, i);
    for (int cycle = 0; cycle < 3; cycle++) {
        signal_all(threads, SIGUSR1);
        long before = progress;
        usleep(500);
        CHECK_EQ(progress, before);
        signal_all(threads, SIGUSR2);
    }
    done = true;
    for (int i = 0; i < WORKERS; i++) join_thread(threads[i]);
    return passed();
}
