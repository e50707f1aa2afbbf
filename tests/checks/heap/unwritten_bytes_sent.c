// A system call sends bytes that were never set.
// finding: uninitialised
#include "../cases.h"
#include <fcntl.h>

int main(void) {
    char *packet = malloc(32); // @allocated
    memset(packet, 1, EITHER(20, 32));
    if (write(open("/dev/null", O_WRONLY), packet, 32) != 32) return 1; // @access
    free(packet);
    return 0;
}
