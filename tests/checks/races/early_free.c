// A job is freed while a thread may still use it. The names: frees
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>
struct job { long id, progress; };

static void *work(void *argument) {
    struct job *job = argument;
    job->progress = 100; // @race
    return 0;
}

int main(void) {
    pthread_t worker;
    struct job *job = malloc(sizeof *job);
    pthread_create(&worker, 0, work, job);
#ifdef FIXED
    pthread_join(worker, 0);
    free(job);
#else
    usleep(200000);
    free(job); // @race
    pthread_join(worker, 0);
#endif
}
