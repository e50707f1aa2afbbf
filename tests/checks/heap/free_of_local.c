// A local array is freed.
// finding: invalid-free
#include "../cases.h"

int main(void) {
    char small[32], *buffer = EITHER(small, malloc(sizeof small));
    HIDE(buffer);
    free(buffer); // @access
    return 0;
}
