// The C library reads a freed string for the program.
// finding: use-after-free
// builds: -O0 -fno-builtin | -static -fno-builtin
#include "../cases.h"

int main(void) {
    char *name = strdup("a name that is long enough"); // @allocated
    ONLY_WRONG(free(name)); // @freed
    printf("%zu\n", (size_t)snprintf(NULL, 0, "<%s>", name + 16)); // @access
    ONLY_RIGHT(free(name));
    return 0;
}
