// A pointer is moved, and then freed.
// finding: invalid-free
#include "../cases.h"

int main(void) {
    char *line = strdup("  some words that follow two spaces"), *start = line; // @allocated
    while (*start == ' ') start++;
    free(EITHER(start, line)); // @access
    return 0;
}
