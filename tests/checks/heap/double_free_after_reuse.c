// The second free is of an address that is in use again.
// finding: double-free
#include "../cases.h"

int main(void) {
    char *first = malloc(40); // @allocated
    free(first); // @freed
    char *second = malloc(40);
    free(EITHER(first, second)); // @access
    return 0;
}
