// A second library is loaded where the first one was.
// test-library: first.so -DVALUE=1
// test-library: second.so -DVALUE=2
#include "check.h"
#include <dlfcn.h>

#ifdef VALUE
static __thread int calls;
int value(void) { return VALUE * 10 + calls++; }
#else
int main(void) {
    void *previous = NULL;
    int reused = 0;
    for (int i = 0; i < 6; i++) {
        void *library = dlopen(i % 2 ? "./second.so" : "./first.so", RTLD_LAZY);
        CHECK(library);
        int (*value)(void) = dlsym(library, "value");
        CHECK_EQ(value(), i % 2 ? 20 : 10);
        CHECK_EQ(value(), i % 2 ? 21 : 11);
        reused += value == previous;
        previous = value;
        CHECK_EQ(dlclose(library), 0);
    }
    CHECK(reused > 0);
    return passed();
}
#endif
