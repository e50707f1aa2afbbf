// As samples/late_division.c, but harder to pass over: the loop writes the divisor's neighbour in
// the same word, and the division depends on every pass of the loop.

#include <stdlib.h>

__attribute__((noinline)) unsigned mix(unsigned bits) {
    return bits * 31 + 7;
}

volatile struct {
    int quota[8];
    int shares;
    unsigned sum;
} settings = {.shares = 4};

int main(int argc, char **argv) {
    int slot = atoi(argv[1]);
    long rounds = atol(argv[2]);
    ((volatile int *)&settings)[slot] = 0; // @stray
    for (long round = 0; round < 2 * rounds; round++) {
        settings.sum = mix(settings.sum);
        if (round == rounds)
            return 100 / settings.shares;
    }
    return 0;
}
