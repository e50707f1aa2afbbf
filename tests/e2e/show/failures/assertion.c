// assertion
#include <assert.h>
#include <pthread.h>

void *check(void *count) {
    assert(*(int *)count > 1); // @failure
    return 0;
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_create(&thread, 0, check, &argc);
    pthread_join(thread, 0);
}
