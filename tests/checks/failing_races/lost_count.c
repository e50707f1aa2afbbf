// A race loses one of two counts, so the first thread waits for ever.
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>
int finished;
sem_t all_done;

static void *slow(void *unused) {
    int seen = finished; // @race
    usleep(200000);
    finished = seen + 1;
    if (seen == 1)
        sem_post(&all_done);
    return unused;
}

static void *quick(void *unused) {
    usleep(100000);
    if (++finished == 2) // @race
        sem_post(&all_done);
    return unused;
}

int main(void) {
    pthread_t one, two;
    sem_init(&all_done, 0, 0);
    pthread_create(&one, 0, slow, 0);
    pthread_create(&two, 0, quick, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    sem_wait(&all_done);
}
