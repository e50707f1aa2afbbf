// One hot function reads private memory, then shared memory, then private memory again.
#include "check.h"

__attribute__((noipa)) static long sum(const volatile int *values) {
    long total = 0;
    for (int i = 0; i < 1000; i++) total += values[i];
    return total;
}

int main(void) {
    int *shared = map_shared_page(), private[1000] = {5};
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < 100; i++) CHECK_EQ(sum(private), 5);
        pid_t child = OK(fork());
        if (child == 0) shared[round * 300] = 10, _exit(0);
        CHECK_EXITS(child, 0);
        CHECK_EQ(sum(shared), round * 10);
    }
    return passed();
}
