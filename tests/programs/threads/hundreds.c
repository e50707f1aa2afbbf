// Three hundred threads are alive at once.
#include "check.h"

enum { THREADS = 300 };
static pthread_barrier_t everyone;

static THREAD(meet) {
    pthread_barrier_wait(&everyone);
    return argument;
}

int main(void) {
    pthread_t threads[THREADS];
    pthread_attr_t small;
    pthread_attr_init(&small);
    CHECK_EQ(pthread_attr_setstacksize(&small, 8 * PAGE), 0);
    CHECK_EQ(pthread_barrier_init(&everyone, NULL, THREADS), 0);
    for (long i = 0; i < THREADS; i++)
        CHECK_EQ(pthread_create(&threads[i], &small, meet, (void *)i), 0);
    for (int i = 0; i < THREADS; i++) CHECK_EQ(join_thread(threads[i]), i);
    return passed();
}
