// A local variable is read before the thread that writes it is joined. The names: result
#include <pthread.h>
int seen;

static void *work(void *argument) {
    int *result = argument;
    *result = 42; // @race
    return 0;
}

int main(void) {
    pthread_t worker;
    int result = 0;
    pthread_create(&worker, 0, work, &result);
#ifdef FIXED
    pthread_join(worker, 0);
    seen = result;
#else
    seen = result; // @race
    pthread_join(worker, 0);
#endif
}
