// Ignored and blocked signals, and the recorder's own, never cause an EINTR.
#include "check.h"
#include <sys/epoll.h>

static _Atomic bool done;

static THREAD(pester) {
    int numbers[] = {SIGUSR1, SIGUSR2, SIGWINCH, SIGCHLD, SIGURG};
    for (int i = 0; !done && i < 200; i++) {
        OK(tgkill(getpid(), getpid(), numbers[i % COUNT(numbers)]));
        run_branches(50000);
    }
    return NULL;
}

int main(void) {
    struct epoll_event event;
    int epoll = OK(epoll_create1(0));
    signal(SIGUSR1, SIG_IGN);
    mask_signal(SIG_BLOCK, SIGUSR2);
    pthread_t thread = start_thread(pester, 0);
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(epoll_wait(epoll, &event, 1, 2), 0);
        OK(usleep(2000));
    }
    done = true;
    join_thread(thread);
    return passed();
}
