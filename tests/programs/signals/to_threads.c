// A signal goes to the thread that it names, or to the only thread that has it unblocked.
#include "check.h"

static __thread volatile int received;
static int ready[2];
static HANDLER(note) { received = number; }

static THREAD(await_signal) {
    if (argument == (void *)2) mask_signal(SIG_UNBLOCK, SIGUSR2);
    send_token(ready[1]);
    while (!received)
        if (argument) usleep(1000);
    return (void *)(long)received;
}

int main(void) {
    pthread_t threads[3];
    OK(pipe(ready));
    on_signal(SIGUSR1, note, 0);
    on_signal(SIGUSR2, note, 0);
    mask_signal(SIG_BLOCK, SIGUSR2);
    for (int i = 0; i < 3; i++) threads[i] = start_thread(await_signal, i), await_token(ready[0]);
    OK(kill(getpid(), SIGUSR2));
    CHECK_EQ(join_thread(threads[2]), SIGUSR2);
    for (int i = 0; i < 2; i++) {
        CHECK_EQ(pthread_kill(threads[i], SIGUSR1), 0);
        CHECK_EQ(join_thread(threads[i]), SIGUSR1);
    }
    CHECK_EQ(received, 0);
    return passed();
}
