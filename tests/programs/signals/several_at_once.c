// Signals unblocked together get stacked frames, so the last one delivered runs first.
#include "check.h"

static volatile int order[3], count;
static HANDLER(note) { order[count++] = number; }

int main(void) {
    int numbers[] = {SIGUSR2, SIGHUP, SIGUSR1};
    sigset_t none;
    sigemptyset(&none);
    for (int i = 0; i < 3; i++) {
        on_signal(numbers[i], note, 0);
        mask_signal(SIG_BLOCK, numbers[i]);
        raise(numbers[i]);
    }
    OK(sigprocmask(SIG_SETMASK, &none, NULL));
    CHECK_EQ(count, 3);
    CHECK(order[0] == SIGUSR2 && order[1] == SIGUSR1 && order[2] == SIGHUP);
    return passed();
}
