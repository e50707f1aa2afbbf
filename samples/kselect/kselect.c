// The k-selection task of Visser and Geldenhuys. Given k and a list of pairs, it prints the
// position, from 1, of the k-th smallest pair; for a negative k, of the -k-th largest; or else 0.
#include <stdio.h>
#include <stdlib.h>

#define MOST 10000

static int values[2 * MOST];

static int is_less(const int *a, const int *b) {
    if (a[0] != b[0])
        return a[0] < b[0];
    return a[1] < b[1];
}

// How many pairs are smaller than the one at `index`.
static int rank(const int *v, int n, int index) {
    int smaller = 0;
    for (int i = 0; i < n; i++)
        if (is_less(&v[2 * i], &v[2 * index]))
            smaller++;
    return smaller;
}

static int kselect(int k, const int *v, int n) {
    if (k == 0 || abs(k) > n)
        return 0;
    if (k < 0)
        k = n + k + 1;
    int index = 0;
    while (rank(v, n, index) != k - 1)
        index++;
    return index + 1;
}

int main(int argc, char **argv) {
    if (argc < 2 || argc - 2 > 2 * MOST)
        return 2;
    for (int i = 2; i < argc; i++)
        values[i - 2] = atoi(argv[i]);
    printf("%d\n", kselect(atoi(argv[1]), values, (argc - 2) / 2));
    return 0;
}
