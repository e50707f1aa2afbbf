// Each thread takes a lock, but not the same one. The names: `account.balance` `deposits` `withdrawals`
#include <pthread.h>
pthread_mutex_t deposits = PTHREAD_MUTEX_INITIALIZER, withdrawals = PTHREAD_MUTEX_INITIALIZER;
struct { int number, balance; } account;
#ifdef FIXED
#define withdrawals deposits
#endif

static void *deposit(void *unused) {
    pthread_mutex_lock(&deposits);
    account.balance += 5; // @race
    pthread_mutex_unlock(&deposits);
    return unused;
}

static void *withdraw(void *unused) {
    pthread_mutex_lock(&withdrawals);
    account.balance -= 3; // @race
    pthread_mutex_unlock(&withdrawals);
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, deposit, 0);
    pthread_create(&two, 0, withdraw, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
