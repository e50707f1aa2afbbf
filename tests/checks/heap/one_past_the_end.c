// A loop writes one element too many.
// finding: overflow
// builds: -O0 | -O2 | musl -static | -ljemalloc
#include "../cases.h"

int main(void) {
    int count = 5, *numbers = malloc(count * sizeof *numbers); // @allocated
    HIDE(count);
    for (int i = 0; i < count + EITHER(1, 0); i++)
        ((volatile int *)numbers)[i] = i; // @access
    free(numbers);
    return 0;
}
