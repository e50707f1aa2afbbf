// read is told that its buffer is larger than it is.
// finding: overflow
#include "../cases.h"
#include <fcntl.h>

int main(void) {
    char *buffer = malloc(10); // @allocated
    if (read(open("/dev/zero", O_RDONLY), buffer, EITHER(20, 10)) < 0) return 1; // @access
    free(buffer);
    return 0;
}
