// Threads are cancelled in a blocked read, a condition wait and a bare loop, and clean up.
#include "check.h"

static int ready[2], never[2];
static _Atomic int cleaned;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never_signalled = PTHREAD_COND_INITIALIZER;

static void clean_up(void *amount) { cleaned += (long)amount; }

static THREAD(wait_forever) {
    pthread_cleanup_push(clean_up, argument);
    send_token(ready[1]);
    if (argument == (void *)1) await_token(never[0]);
    if (argument == (void *)2) {
        pthread_mutex_lock(&lock);
        for (;;) pthread_cond_wait(&never_signalled, &lock);
    }
    pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL);
    for (;;) {}
    pthread_cleanup_pop(0);
    return NULL;
}

int main(void) {
    OK(pipe(ready));
    OK(pipe(never));
    for (int way = 1; way <= 4; way *= 2) {
        pthread_t thread = start_thread(wait_forever, way);
        await_token(ready[0]);
        usleep(1000);
        CHECK_EQ(pthread_cancel(thread), 0);
        CHECK_EQ(join_thread(thread), PTHREAD_CANCELED);
    }
    CHECK_EQ(cleaned, 7);
    return passed();
}
