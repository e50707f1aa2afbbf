#include <stdio.h>
#include <stdlib.h>

static inline __attribute__((always_inline)) int twice(int n) {
    return printf("%d\n", 2 * n); // inlined
}

__attribute__((noinline)) int sum_to(int limit) { // opening
    int total = 0;
    // blank
    for (int i = 0; i < limit; i++) { // loop
        total += twice(i); // call
    }
    return total; // return
}

int main(int argc, char **argv) {
    return sum_to(argc > 1 ? atoi(argv[1]) : 3) == 0;
}
