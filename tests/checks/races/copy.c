// A buffer is copied while it is cleared. The names: memset memcpy
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
char *buffer, copy[64];
volatile size_t half = 37;

static void *clear(void *unused) {
    memset(buffer, 1, half); // @race
    return unused;
}

static void *save(void *unused) {
#ifdef FIXED
    memcpy(copy, buffer + half, half);
#else
    memcpy(copy, buffer + half - 1, half); // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    buffer = calloc(2, half);
    pthread_create(&one, 0, clear, 0);
    pthread_create(&two, 0, save, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
