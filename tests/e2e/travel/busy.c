// Threads that race over shared memory, with system calls, while a timer interrupts them.
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/random.h>
#include <sys/time.h>

unsigned long table[4096];
volatile unsigned long signals, laps;
double drift;

void on_alarm(int number) { table[signals++ % 4096] ^= number; }

void lap(unsigned long x) {
    laps++;
    drift = drift / 2 + x % 7;
    getrandom(&table[x % 4096], 8, 0);
    memmove(table + 1, table, 3000);
}

void *work(void *seed) {
    unsigned long x = (unsigned long)seed;
    for (int round = 0; round < 30; round++) {
        for (int i = 0; i < 150000; i++) {
            x = x * 6364136223846793005 + table[x >> 52];
            table[i % 4096] += x >> 7 | 1;
        }
        lap(x);
    }
    return 0;
}

int main(void) {
    pthread_t threads[THREADS + 1];
    signal(SIGALRM, on_alarm);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, ALARM}, {0, ALARM}}, 0);
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, work, (void *)i);
    work(&threads);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
    printf("%lu\n", table[0]);
}
