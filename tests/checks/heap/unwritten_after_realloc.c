// The part that realloc adds is taken to be zero, and is printed.
// finding: uninitialised
// builds: -O0 -fno-builtin
#include "../cases.h"

int main(void) {
    int *counts = realloc(calloc(4, sizeof *counts), 8 * sizeof *counts);
    ONLY_RIGHT(memset(counts + 4, 0, 4 * sizeof *counts));
    snprintf(NULL, 0, "%d %d", counts[3], counts[6]); // @access
    free(counts);
    return 0;
}
