// A copy of a string has no room for its end.
// finding: overflow
// builds: -O0 | -static | musl
#include "../cases.h"

int main(void) {
    const char *name = "sixteen letters.";
    HIDE(name);
    char *copy = malloc(strlen(name) + EITHER(0, 1)); // @allocated
    strcpy(copy, name); // @access
    free(copy);
    return 0;
}
