// Every access is under the lock, but the update as a whole is not.
#include <pthread.h>
#include <unistd.h>
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
int balance;

static void *slow(void *unused) {
    pthread_mutex_lock(&lock);
    int seen = balance; // @race
    pthread_mutex_unlock(&lock);
    usleep(300000);
    pthread_mutex_lock(&lock);
    balance = seen + 1;
    pthread_mutex_unlock(&lock);
    return unused;
}

static void *quick(void *unused) {
    usleep(100000);
    pthread_mutex_lock(&lock);
    balance += 1; // @race
    pthread_mutex_unlock(&lock);
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, slow, 0);
    pthread_create(&two, 0, quick, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return balance != EXPECTED;
}
