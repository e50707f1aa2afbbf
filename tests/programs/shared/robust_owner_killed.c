// A robust lock in shared memory reports EOWNERDEAD when its owner dies of SIGKILL.
#include "check.h"

int main(void) {
    pthread_mutex_t *lock = map_shared_page();
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(lock, &kind);
    pid_t child = OK(fork());
    if (!child) {
        pthread_mutex_lock(lock);
        raise(SIGKILL);
    }
    CHECK_KILLED(child, SIGKILL);
    CHECK_EQ(pthread_mutex_trylock(lock), EOWNERDEAD);
    return passed();
}
