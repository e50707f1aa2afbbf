// sprintf writes more than its buffer holds.
// finding: overflow
#include "../cases.h"

int main(void) {
    char *label = malloc(EITHER(8, 16)); // @allocated
    int number = 123456789;
    HIDE(number);
    sprintf(label, "%d", number); // @access
    free(label);
    return 0;
}
