// A lock that is made from a futex is freed too early. The names: `total`
#include <pthread.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>
int word, total;

static void lock(void) {
    while (__sync_lock_test_and_set(&word, 1)) syscall(SYS_futex, &word, FUTEX_WAIT, 1, 0);
}

static void unlock(void) {
    __sync_lock_release(&word);
    syscall(SYS_futex, &word, FUTEX_WAKE, 1);
}

static void *count(void *unused) {
    lock();
    sched_yield();
#ifdef FIXED
    total++;
    unlock();
#else
    unlock();
    total++; // @race
#endif
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, count, 0);
    pthread_create(&two, 0, count, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
