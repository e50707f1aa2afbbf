// A block that was given back to the kernel is used, and the program crashes.
// finding: use-after-free
#include "../cases.h"

int main(void) {
    char *pages = calloc(1, 4 << 20); // @allocated
    ONLY_WRONG(free(pages)); // @freed
    pages[5000] = 1; // @access
    ONLY_RIGHT(free(pages));
    return 0;
}
