// A block from posix_memalign is overrun.
// finding: overflow
#include "../cases.h"

int main(void) {
    void *block;
    if (posix_memalign(&block, 64, 100)) return 1; // @allocated
    ((char *)block)[EITHER(100, 99)] = 0; // @access
    free(block);
    return 0;
}
