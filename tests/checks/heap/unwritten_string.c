// strcat appends to a buffer that was never made empty.
// finding: uninitialised
#include "../cases.h"

int main(void) {
    char *path = malloc(64); // @allocated
    ONLY_RIGHT(path[0] = 0);
    const char *name = "name";
    HIDE(name);
    strcat(path, name); // @access
    free(path);
    return 0;
}
