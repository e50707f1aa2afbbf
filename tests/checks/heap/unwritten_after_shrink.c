// A block shrinks, and the allocator uses the rest for a thread's own data.
// finding: uninitialised
// builds: -O0 -pthread
#include "../cases.h"
#include <malloc.h>
#include <pthread.h>

static void *allocate(void *unused) {
    free(malloc(8));
    return NULL;
}

int main(void) {
    mallopt(M_ARENA_MAX, 1);
    char *text = realloc(malloc(60000), 16);
    pthread_t thread;
    pthread_create(&thread, NULL, allocate, NULL);
    pthread_join(thread, NULL);
    ONLY_RIGHT(text[3] = 0);
    if (text[3] == 'x') puts("x"); // @access
    free(text);
    return 0;
}
