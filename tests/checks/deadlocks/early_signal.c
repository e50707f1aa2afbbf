// The condition has no variable, so a signal before the wait is lost.
#include <pthread.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t done = PTHREAD_COND_INITIALIZER;

static void *work(void *unused) {
    pthread_cond_signal(&done); // @access
    return unused;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, 0, work, 0);
    pthread_join(worker, 0);
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&done, &lock); // @waits
}
