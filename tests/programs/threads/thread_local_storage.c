// Each thread keeps its own variables, errno and keys, and their destructors run.
#include "check.h"

static __thread volatile long own = 100;
static pthread_key_t key;
static _Atomic long destroyed;

static void destroy(void *value) { destroyed += (long)value; }

static THREAD(use_storage) {
    CHECK_EQ(own, 100);
    own = (long)argument;
    CHECK_EQ(pthread_setspecific(key, argument), 0);
    for (int i = 0; i < 10; i++) {
        errno = own;
        run_branches(100000);
        sched_yield();
        CHECK(own == (long)argument && errno == own && pthread_getspecific(key) == argument);
    }
    return NULL;
}

int main(void) {
    CHECK_EQ(pthread_key_create(&key, destroy), 0);
    run_threads(use_storage, 4);
    CHECK(own == 100 && destroyed == 1 + 2 + 3);
    return passed();
}
