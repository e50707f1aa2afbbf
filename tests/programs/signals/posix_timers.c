// A POSIX timer signals the chosen thread with its value, or calls a function in a new thread.
#include "check.h"
#include <semaphore.h>

static volatile pid_t handled_by;
static sem_t called;

static HANDLER(note) {
    CHECK(info->si_code == SI_TIMER && info->si_value.sival_int == 42);
    handled_by = gettid();
}

static void post(union sigval value) { OK(sem_post(value.sival_ptr)); }

static timer_t fire_soon(struct sigevent event) {
    timer_t timer;
    OK(timer_create(CLOCK_MONOTONIC, &event, &timer));
    OK(timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1000000}}, NULL));
    return timer;
}

static THREAD(spin_for_timer) {
    timer_t timer = fire_soon((struct sigevent){.sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = SIGUSR1, .sigev_value.sival_int = 42, ._sigev_un._tid = gettid()});
    while (!handled_by) {}
    CHECK_EQ(handled_by, gettid());
    struct itimerspec left = {{1, 1}, {1, 1}};
    OK(timer_gettime(timer, &left));
    CHECK(all_bytes_are(&left, 0, sizeof left));
    CHECK_EQ(timer_getoverrun(timer), 0);
    OK(timer_delete(timer));
    return NULL;
}

int main(void) {
    on_signal(SIGUSR1, note, 0);
    run_threads(spin_for_timer, 1);
    OK(sem_init(&called, 0, 0));
    fire_soon((struct sigevent){.sigev_notify = SIGEV_THREAD,
        .sigev_notify_function = post, .sigev_value.sival_ptr = &called});
    OK(sem_wait(&called));
    return passed();
}
