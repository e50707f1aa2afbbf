// The first barrier of each round is missing. The names: `cells[
#include <pthread.h>
pthread_barrier_t round_end;
int cells[2], sums[2];

static void step(int me) {
    for (int round = 0; round < 3; round++) {
        cells[me] = round; // @race
#ifdef FIXED
        pthread_barrier_wait(&round_end);
#endif
        sums[me] += cells[1 - me]; // @race
        pthread_barrier_wait(&round_end);
    }
}

static void *left(void *unused) { step(0); return unused; }
static void *right(void *unused) { step(1); return unused; }

int main(void) {
    pthread_t one, two;
    pthread_barrier_init(&round_end, 0, 2);
    pthread_create(&one, 0, left, 0);
    pthread_create(&two, 0, right, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
