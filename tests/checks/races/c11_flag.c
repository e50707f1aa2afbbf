// Data is published through an `_Atomic` flag, but too early. The names: `data`
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
atomic_int ready;
int data, seen;

static void *receive(void *unused) {
    while (!ready) sched_yield();
    seen = data; // @race
    return unused;
}

static void *publish(void *unused) {
#ifdef FIXED
    data = 1;
    atomic_store_explicit(&ready, 1, memory_order_release);
#else
    atomic_store_explicit(&ready, 1, memory_order_release);
    data = 1; // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, receive, 0);
    pthread_create(&two, 0, publish, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
