// Two races, of which only the later makes the run fail.
#include <pthread.h>
#include <unistd.h>
int calls, balance;

static void *slow(void *unused) {
    calls++;
    int seen = balance; // @race
    usleep(300000);
    balance = seen + 1;
    calls++;
    return unused;
}

static void *quick(void *unused) {
    usleep(100000);
    calls++;
    balance += 1; // @race
    calls++;
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, slow, 0);
    pthread_create(&two, 0, quick, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return balance != 2;
}
