// Each robust lock in shared memory reports EOWNERDEAD when its owner dies of SIGKILL.
#include "check.h"

int main(void) {
    enum { LOCKS = 6, RELEASED = 2, LAST = LOCKS - 1 };
    pthread_mutex_t *pages[] = {map_shared_page(), map_shared_page()}, *locks[LOCKS];
    for (int i = 0; i < LOCKS; i++) {
        pthread_mutexattr_t kind;
        pthread_mutexattr_init(&kind);
        pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
        pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
        pthread_mutexattr_setprotocol(&kind, i == 3 ? PTHREAD_PRIO_INHERIT : PTHREAD_PRIO_NONE);
        pthread_mutex_init(locks[i] = &pages[i % 2][i], &kind);
    }
    int ready[2];
    OK(pipe(ready));
    pid_t child = OK(fork());
    if (!child) {
        for (int i = 0; i < LOCKS; i++) pthread_mutex_lock(locks[i]);
        pthread_mutex_unlock(locks[RELEASED]);
        pthread_mutex_unlock(locks[LAST]);
        send_token(ready[1]);
        for (;;) pause();
    }
    await_token(ready[0]);
    OK(kill(child, SIGKILL));
    CHECK_KILLED(child, SIGKILL);
    for (int i = 0; i < LOCKS; i++)
        CHECK_EQ(pthread_mutex_trylock(locks[i]), i == RELEASED || i == LAST ? 0 : EOWNERDEAD);
    return passed();
}
