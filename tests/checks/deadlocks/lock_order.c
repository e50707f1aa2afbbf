// Two threads take two locks in opposite orders.
#include <pthread.h>
pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
pthread_barrier_t both;

static void *forward(void *unused) {
    pthread_mutex_lock(&first); // @holds
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&second); // @waits
    return unused;
}

static void *backward(void *unused) {
    pthread_mutex_lock(&second); // @holds
    pthread_barrier_wait(&both);
    pthread_mutex_lock(&first); // @waits
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_barrier_init(&both, 0, 2);
    pthread_create(&one, 0, forward, 0);
    pthread_create(&two, 0, backward, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
