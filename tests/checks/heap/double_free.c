// A block is freed twice.
// finding: double-free
// builds: -O0 | -O2 | -lmimalloc
#include "../cases.h"

int main(void) {
    char *block = malloc(40); // @allocated
    HIDE(block);
    free(block); // @freed
    ONLY_WRONG(free(block)); // @access
    return 0;
}
