// An index lands within the next block, which has no gap before it.
// finding: overflow
// builds: -ljemalloc | -lmimalloc
#include "../cases.h"

int main(void) {
    char *first = malloc(32); // @allocated
    char *second = malloc(32);
    first[EITHER(36, 31)] = 1; // @access
    free(second);
    free(first);
    return 0;
}
