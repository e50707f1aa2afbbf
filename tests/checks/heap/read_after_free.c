// A field is read after its block was freed.
// finding: use-after-free
// builds: -O0 | -O2 | -static | musl -static | musl | -ljemalloc | -lmimalloc | -l:libjemalloc_pic.a -lm
#include "../cases.h"

int main(void) {
    int *numbers = calloc(4, sizeof *numbers); // @allocated
    HIDE(numbers);
    ONLY_WRONG(free(numbers)); // @freed
    printf("%d\n", numbers[3] == 7); // @access
    ONLY_RIGHT(free(numbers));
    return 0;
}
