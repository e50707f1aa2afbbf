// Producers and a consumer share a one-slot queue, and the order of items replays.
// test-output: varies
#include "check.h"

enum { PRODUCERS = 3, EACH = 15 };
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static char slot, order[PRODUCERS * EACH + 1];

static THREAD(exchange) {
    bool consumer = argument == NULL;
    for (int i = 0; i < (consumer ? PRODUCERS * EACH : EACH); i++) {
        pthread_mutex_lock(&lock);
        while (consumer == !slot) pthread_cond_wait(&changed, &lock);
        if (consumer) order[i] = slot;
        slot = consumer ? 0 : '0' + (long)argument;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int main(void) {
    run_threads(exchange, 1 + PRODUCERS);
    CHECK_EQ(strlen(order), PRODUCERS * EACH);
    say("%s", order);
    return 0;
}
