// The post comes before the write. The names: `slot`
#include <pthread.h>
#include <semaphore.h>
sem_t filled;
int slot, seen;

static void *take(void *unused) {
    sem_wait(&filled);
    seen = slot; // @race
    return unused;
}

static void *fill(void *unused) {
#ifdef FIXED
    slot = 7;
    sem_post(&filled);
#else
    sem_post(&filled);
    slot = 7; // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    sem_init(&filled, 0, 0);
    pthread_create(&one, 0, take, 0);
    pthread_create(&two, 0, fill, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
