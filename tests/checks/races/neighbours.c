// Bit fields share a byte, and characters do not. The names: `flags
#include <pthread.h>
struct {
#ifdef FIXED
    char started, stopped;
#else
    char started : 2, stopped : 2;
#endif
} flags;

static void *start(void *unused) {
    flags.started = 1; // @race
    return unused;
}

static void *stop(void *unused) {
    flags.stopped = 1; // @race
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, start, 0);
    pthread_create(&two, 0, stop, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
