// A write under a lock that is taken for reading. The names: `hits` `table`
#include <pthread.h>
pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
int hits;

static void *look_up(void *unused) {
#ifdef FIXED
    pthread_rwlock_wrlock(&table);
#else
    pthread_rwlock_rdlock(&table);
#endif
    hits++; // @race
    pthread_rwlock_unlock(&table);
    pthread_rwlock_rdlock(&table);
#ifdef FIXED
    unused = hits > 2 ? &hits : 0;
#endif
    pthread_rwlock_unlock(&table);
    return unused;
}

int main(void) {
    pthread_t one, two;
    pthread_create(&one, 0, look_up, 0);
    pthread_create(&two, 0, look_up, 0);
    pthread_join(one, 0);
    pthread_join(two, 0);
    return 0;
}
