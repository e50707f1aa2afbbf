// A table is set up by whichever thread comes first. The names: `limit`
#include <pthread.h>
pthread_once_t once = PTHREAD_ONCE_INIT;
int limit;

static void set_up(void) {
    limit = 100; // @race
}

static void *use(void *unused) {
#ifdef FIXED
    pthread_once(&once, set_up);
#else
    if (!limit) set_up(); // @race
#endif
    return limit == 100 ? unused : &limit; // @may-race
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, use, 0);
    pthread_create(&two, 0, use, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
