// When a thread dies holding robust mutexes, waiters and latecomers both get EOWNERDEAD.
#include "check.h"

static pthread_mutex_t mutexes[2];
static int locked[2];

static THREAD(die_holding) {
    for (int i = 0; i < 2; i++) CHECK_EQ(pthread_mutex_lock(&mutexes[i]), 0);
    send_token(locked[1]);
    usleep(2000);
    return NULL;
}

int main(void) {
    int protocols[] = {PTHREAD_PRIO_NONE, PTHREAD_PRIO_INHERIT};
    OK(pipe(locked));
    for (int p = 0; p < COUNT(protocols); p++) {
        pthread_mutexattr_t robust;
        pthread_mutexattr_init(&robust);
        pthread_mutexattr_setrobust(&robust, PTHREAD_MUTEX_ROBUST);
        pthread_mutexattr_setprotocol(&robust, protocols[p]);
        for (int i = 0; i < 2; i++) CHECK_EQ(pthread_mutex_init(&mutexes[i], &robust), 0);
        pthread_t owner = start_thread(die_holding, 0);
        await_token(locked[0]);
        CHECK_EQ(pthread_mutex_lock(&mutexes[0]), EOWNERDEAD);
        join_thread(owner);
        CHECK_EQ(pthread_mutex_trylock(&mutexes[1]), EOWNERDEAD);
        for (int i = 0; i < 2; i++) {
            CHECK_EQ(pthread_mutex_consistent(&mutexes[i]), 0);
            CHECK_EQ(pthread_mutex_unlock(&mutexes[i]), 0);
        }
    }
    return passed();
}
