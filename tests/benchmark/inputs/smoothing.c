/* smoothing ROUNDS: many short OpenMP loops, each of which ends in a barrier. */
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 40000 };
static double cells[2][CELLS];

int main(int argc, char **argv) {
    int rounds = argc == 2 ? atoi(argv[1]) : 0;
    for (int cell = 0; cell < CELLS; cell++)
        cells[0][cell] = cell % 97;
    for (int round = 0; round < rounds; round++) {
        double *from = cells[round % 2], *to = cells[1 - round % 2];
#pragma omp parallel for num_threads(2)
        for (int cell = 1; cell < CELLS - 1; cell++)
            to[cell] = (from[cell - 1] + from[cell] + from[cell + 1]) / 3;
    }
    printf("%f\n", cells[0][CELLS / 2]);
}
