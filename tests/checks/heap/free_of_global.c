// A static default is freed as if it had been allocated.
// finding: invalid-free
#include "../cases.h"

int main(void) {
    static char fallback[] = "default";
    char *name = EITHER(fallback, strdup(fallback));
    HIDE(name);
    free(name); // @access
    return 0;
}
