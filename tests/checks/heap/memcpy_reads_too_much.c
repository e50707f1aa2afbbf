// memcpy reads past its source.
// finding: overflow
#include "../cases.h"

int main(void) {
    char *header = calloc(1, 12), copy[64]; // @allocated
    size_t length = EITHER(sizeof copy, 12);
    memcpy(copy, header, length); // @access
    free(header);
    return 0;
}
