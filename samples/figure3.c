// The altitude advisor of figure 3 in Roychoudhury's "Debugging as a Science".
// The two assignments to `separation` are the wrong way round.
//
//   figure3 1 100    fails: it prints Downward, and should print Upward
//   figure3 0 0      passes
//   figure3 1 200    passes

#include <stdio.h>
#include <stdlib.h>

static void advise(int climb, int up) {
    int separation, upward;
    if (climb) // @climb
        separation = up; // @fault
    else
        separation = up + 100; // @level
    if (separation > 150) // @separated
        upward = 1;
    else
        upward = 0; // @not-upward
    if (upward > 0)
        printf("Upward\n");
    else
        printf("Downward\n"); // @downward
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fprintf(stderr, "usage: figure3 CLIMB UP\n");
        return 2;
    }
    advise(atoi(argv[1]), atoi(argv[2])); // @call
    return 0;
}
