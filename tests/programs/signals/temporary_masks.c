// sigsuspend, ppoll, pselect and epoll_pwait run the handler under their mask, then undo it.
#include "alarms.h"
#include <sys/epoll.h>

static volatile int handled;

static HANDLER(inspect) {
    CHECK(is_blocked(SIGHUP) && !is_blocked(SIGUSR2));
    sigset_t *restored = &((ucontext_t *)context)->uc_sigmask;
    CHECK(sigismember(restored, SIGUSR2) && !sigismember(restored, SIGHUP));
    handled++;
}

// Once with the signal already pending, and once with it still to come.
#define WAIT_WITH(call)                                                    \
    for (int later = 0; later < 2; later++) {                              \
        handled = 0;                                                       \
        later ? set_alarm_us(1000) : (void)raise(SIGALRM);                 \
        FAILS(call, EINTR);                                                \
        CHECK(handled == 1 && is_blocked(SIGALRM) && !is_blocked(SIGHUP)); \
    }

int main(void) {
    sigset_t during = set_of(SIGHUP);
    struct epoll_event event;
    int epoll = OK(epoll_create1(0));
    on_signal(SIGALRM, inspect, SA_RESTART);
    mask_signal(SIG_BLOCK, SIGALRM);
    mask_signal(SIG_BLOCK, SIGUSR2);
    WAIT_WITH(sigsuspend(&during));
    WAIT_WITH(ppoll(NULL, 0, NULL, &during));
    WAIT_WITH(pselect(0, NULL, NULL, NULL, NULL, &during));
    WAIT_WITH(epoll_pwait(epoll, &event, 1, -1, &during));
    return passed();
}
