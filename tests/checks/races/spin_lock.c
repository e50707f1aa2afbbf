// One path forgets the spin lock. The names: `depth` `guard`
#include <pthread.h>
pthread_spinlock_t guard;
int depth;

static void *push(void *unused) {
    pthread_spin_lock(&guard);
    depth++; // @race
    pthread_spin_unlock(&guard);
    return unused;
}

static void *pop(void *unused) {
#ifdef FIXED
    while (pthread_spin_trylock(&guard)) {}
    depth--;
    pthread_spin_unlock(&guard);
#else
    depth--; // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_spin_init(&guard, 0);
    pthread_create(&one, 0, push, 0);
    pthread_create(&two, 0, pop, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
