// Sorts some marks, and prints the median and the best. With -DMENDED the sort is right.
//
//   grades 70 40 90 55 62    prints "median 70", but should print "median 62"

#include <stdio.h>
#include <stdlib.h>

static int swaps;

static void swap(int *left, int *right) {
    int kept = *left;
    *left = *right;
    *right = kept;
    swaps++;
}

static int smallest(const int *marks, int from, int count) {
    int best = from;
#ifndef MENDED
    count--;
#endif
    for (int index = from + 1; index < count; index++)
        if (marks[index] < marks[best])
            best = index;
    return best;
}

static void sort(int *marks, int count) {
    for (int index = 0; index < count; index++)
        swap(&marks[index], &marks[smallest(marks, index, count)]);
}

static void report(const char *what, int mark) {
    printf("%s %d\n", what, mark);
}

int main(int argc, char **argv) {
    int count = argc - 1, *marks = calloc(count, sizeof *marks);
    for (int index = 0; index < count; index++)
        marks[index] = atoi(argv[index + 1]);
    sort(marks, count);
    report("median", marks[count / 2]);
    report("best", marks[count - 1]);
}
