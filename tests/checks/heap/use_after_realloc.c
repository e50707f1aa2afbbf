// A pointer into a buffer outlives its move.
// finding: use-after-free
// builds: -O0 | -O2
#include "../cases.h"

int main(void) {
    char *buffer = calloc(1, 16), *cursor = buffer + 12; // @allocated
    char *neighbour = malloc(16);
    HIDE(neighbour);
    char *larger = realloc(buffer, 4096); // @freed
    ONLY_RIGHT(cursor += larger - buffer);
    HIDE(cursor);
    *cursor = 'x'; // @access
    HIDE(larger);
    free(larger);
    free(neighbour);
    return 0;
}
