// A stale pointer writes to a block that has been handed out again.
// finding: use-after-free
// builds: -O0 | -O2 | -ljemalloc
#include "../cases.h"

int main(void) {
    char *old = malloc(32); // @allocated
    HIDE(old);
    free(old); // @freed
    char *fresh = malloc(32);
    HIDE(fresh);
    EITHER(old, fresh)[20] = 1; // @access
    HIDE(fresh);
    free(fresh);
    return 0;
}
