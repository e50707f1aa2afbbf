// An early exit unlocks a mutex that its caller unlocks again. Nothing goes visibly wrong.
//
//   ttd record -o unlock.ttd -- ./stray_unlock
//   ttd monitor unlock.ttd unlock-without-lock

#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int balance = 100;

static void withdraw(int amount) {
    if (amount > balance) {
        pthread_mutex_unlock(&lock); // @first
        return;
    }
    balance -= amount;
}

static void *customer(void *amount) {
    pthread_mutex_lock(&lock);
    withdraw(*(int *)amount);
    pthread_mutex_unlock(&lock); // @second
    return NULL;
}

int main(void) {
    int amounts[] = {30, 500, 20};
    pthread_t customers[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&customers[i], NULL, customer, &amounts[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(customers[i], NULL);
    printf("%d left\n", balance);
    return 0;
}
