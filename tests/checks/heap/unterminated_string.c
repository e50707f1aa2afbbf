// strlen runs past a block that has no zero.
// finding: overflow
#include "../cases.h"

int main(void) {
    char *word = malloc(EITHER(24, 25)); // @allocated
    memset(word, 'w', 24);
    ONLY_RIGHT(word[24] = 0);
    printf("%d\n", strlen(word) > 3); // @access
    free(word);
    return 0;
}
