// memset is given the wrong size, and the allocator later aborts.
// finding: overflow
#include "../cases.h"

int main(void) {
    char *small = malloc(24); // @allocated
    size_t length = EITHER(40, 24);
    memset(small, 'x', length); // @access
    free(malloc(5000));
    free(small);
    return 0;
}
