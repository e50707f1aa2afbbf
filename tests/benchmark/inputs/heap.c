// Works for as many seconds as it is told, writing all over a heap of 1 GiB.
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int argc, char **argv) {
    size_t words = 1 << 27;
    unsigned long *heap = malloc(words * sizeof *heap), x = 1;
    for (size_t i = 0; i < words; i++) heap[i] = i;
    for (time_t end = time(0) + atoi(argv[1]); time(0) < end;)
        for (int i = 0; i < 1000000; i++) {
            for (int round = 0; round < 16; round++) x = (x ^ x >> 29) * 6364136223846793005 + round;
            heap[x >> 37] += x;
        }
    printf("%lu\n", heap[x >> 37]);
}
