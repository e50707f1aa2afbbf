// An address depends on an element that was never set.
// finding: uninitialised
// builds: -O0 | -O2
#include "../cases.h"

int main(void) {
    static volatile char table[256];
    unsigned char *indexes = EITHER(malloc(8), calloc(1, 8));
    indexes[0] = 1;
    HIDE(indexes);
    table[indexes[5]] = 1; // @access
    free(indexes);
    return 0;
}
