// An index of -1 is read.
// finding: overflow
// builds: -O0 | -O2
#include "../cases.h"

int main(void) {
    long *numbers = calloc(4, sizeof *numbers); // @allocated
    int index = EITHER(-1, 0);
    HIDE(index);
    HIDE(numbers);
    printf("%d\n", numbers[index] == 5); // @access
    free(numbers);
    return 0;
}
