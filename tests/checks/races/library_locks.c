// The locks inside malloc and printf order nothing, and blocks and stacks are used again. The names: `last`
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef FIXED
__thread
#endif
long last;

static void *work(void *number) {
    char text[32], *volatile block = malloc(200);
    *block = 1;
    snprintf(text, sizeof text, "%ld", (long)number);
    puts(text);
    last = (long)number; // @race
    puts(text);
    free(block);
    return 0;
}

int main(void) {
    for (long number = 0; number < 4; number++) {
        pthread_t worker;
        pthread_create(&worker, 0, work, (void *)number);
        pthread_detach(worker);
        usleep(30000);
    }
}
