// One thread frees what another then uses.
// finding: use-after-free
#include "../cases.h"
#include <pthread.h>

static void *finish(void *block) {
    free(block); // @freed
    return NULL;
}

int main(void) {
    long *shared = calloc(8, sizeof *shared); // @allocated
    pthread_t thread;
    pthread_create(&thread, NULL, finish, EITHER(shared, NULL));
    pthread_join(thread, NULL);
    shared[5] += 1; // @access
    ONLY_RIGHT(free(shared));
    return 0;
}
