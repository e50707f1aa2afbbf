// A child that waits for ever is no deadlock while its parent's timer is yet to end it.
#include "check.h"
#include <semaphore.h>

static volatile pid_t child;
static HANDLER(end_child) { kill(child, SIGTERM); }

int main(void) {
    int status;
    on_signal(SIGALRM, end_child, SA_RESTART);
    if ((child = OK(fork())) == 0) {
        sem_t never;
        signal(SIGALRM, SIG_DFL);
        OK(sem_init(&never, 0, 0));
        return sem_wait(&never);
    }
    alarm(1);
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGTERM);
    return passed();
}
