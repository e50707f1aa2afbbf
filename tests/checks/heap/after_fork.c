// A child uses a block that its parent had freed.
// finding: use-after-free
#include "../cases.h"
#include <sys/wait.h>

int main(void) {
    int *numbers = calloc(16, sizeof *numbers); // @allocated
    ONLY_WRONG(free(numbers)); // @freed
    if (fork() == 0) {
        numbers[9] = 1; // @access
        ONLY_RIGHT(free(numbers));
        _exit(0);
    }
    wait(NULL);
    ONLY_RIGHT(free(numbers));
    return 0;
}
