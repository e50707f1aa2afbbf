// The producer goes on writing after it has handed over. The names: `message`
#include <pthread.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
int ready, message, seen;

static void *consume(void *unused) {
    pthread_mutex_lock(&lock);
    while (!ready) pthread_cond_wait(&changed, &lock);
    pthread_mutex_unlock(&lock);
    seen = message; // @race
    return unused;
}

static void *produce(void *unused) {
    message = 1;
    pthread_mutex_lock(&lock);
    ready = 1;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
#ifndef FIXED
    message = 2; // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, consume, 0);
    pthread_create(&two, 0, produce, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
