// A branch depends on a field that was never set.
// finding: uninitialised
// builds: -O0 | -O2
#include "../cases.h"

int main(void) {
    struct options { int level, verbose; } *options = malloc(sizeof *options); // @allocated
    options->level = 1;
    ONLY_RIGHT(options->verbose = 0);
    HIDE(options);
    if (options->verbose) puts("verbose"); // @access
    free(options);
    return 0;
}
