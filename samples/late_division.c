// A slot that is out of range overwrites the field after the table. The division by that comes
// long afterwards.
//
//   ttd record -o late.ttd -- ./late_division 8 100000000
//   ttd why late.ttd failure

#include <stdio.h>
#include <stdlib.h>

struct settings {
    int quota[8];
    int shares;
};

struct settings settings = {{1, 1, 1, 1, 1, 1, 1, 1}, 4};

__attribute__((noinline)) void cancel(int *quota, int slot) {
    quota[slot] = 0; // @stray
}

__attribute__((noinline)) long steps(long n) {
    return n % 3 == 0 ? n / 3 : n + 1; // @busy
}

__attribute__((noinline)) long share(long total, int shares) {
    return total / shares; // @crash
}

int main(int argc, char **argv) {
    if (argc != 3)
        return 2;
    int slot = atoi(argv[1]); // @parse
    long rounds = atol(argv[2]);
    cancel(settings.quota, slot);
    long total = 0;
    for (long round = 0; round < rounds; round++) // @loop
        total += steps(round); // @sum
    printf("%ld\n", share(total, settings.shares));
    return 0;
}
