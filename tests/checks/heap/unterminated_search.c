// strspn runs past a block in which every character matches.
// finding: overflow
#include "../cases.h"

int main(void) {
    char *digits = malloc(24); // @allocated
    memset(digits, '7', 24);
    ONLY_RIGHT(digits[23] = 0);
    printf("%d\n", strspn(digits, "0123456789") > 3); // @access
    free(digits);
    return 0;
}
