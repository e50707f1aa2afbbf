// A ring whose slot is given back before it is read. The names: `slots[
#include <pthread.h>
#include <sched.h>
#define PEEK(x) __atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define POKE(x, value) \
    __atomic_store_n(&(x), value, __ATOMIC_RELEASE)
unsigned head, tail;
int slots[4], sum;

static void *produce(void *unused) {
    for (unsigned next = 0; next < 4 + 1; next++) {
        while (next - PEEK(tail) == 4) sched_yield();
        slots[next % 4] = next; // @race
        POKE(head, next + 1);
    }
    return unused;
}

static void *consume(void *unused) {
    while (PEEK(head) == 0) sched_yield();
#ifdef FIXED
    sum += slots[0];
    POKE(tail, 1);
#else
    POKE(tail, 1);
    sum += slots[0]; // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, produce, 0);
    pthread_create(&two, 0, consume, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
