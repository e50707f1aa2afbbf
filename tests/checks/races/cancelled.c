// A cancelled thread has its mutex again while it cleans up, until it frees it. The names: `workers`
#include <pthread.h>
#include <unistd.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
pthread_cond_t never = PTHREAD_COND_INITIALIZER;
int workers = 2;

static void clean_up(void *unused) {
#ifdef FIXED
    workers--;
    pthread_mutex_unlock(&lock);
#else
    pthread_mutex_unlock(&lock);
    workers--; // @race
#endif
}

static void *work(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_cleanup_push(clean_up, 0);
    for (;;) pthread_cond_wait(&never, &lock);
    pthread_cleanup_pop(0);
}

int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], 0, work, 0);
    usleep(50000);
    for (int i = 0; i < 2; i++) pthread_cancel(threads[i]);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
