// The kernel reads a freed buffer.
// finding: use-after-free
#include "../cases.h"
#include <fcntl.h>

int main(void) {
    char *text = calloc(1, 64); // @allocated
    ONLY_WRONG(free(text)); // @freed
    if (write(open("/dev/null", O_WRONLY), text, 64) != 64) return 1; // @access
    ONLY_RIGHT(free(text));
    return 0;
}
