// One flag of a bit field is set, and its neighbour is tested.
// finding: uninitialised
#include "../cases.h"

int main(void) {
    struct flags { unsigned is_open : 1, is_dirty : 1, level : 5, is_last : 1; } *flags = malloc(sizeof *flags), copy;
    flags->is_open = 1;
    flags->is_last = 0;
    ONLY_RIGHT(flags->is_dirty = 0);
    HIDE(flags);
    copy = *flags;
    if (copy.is_open && !copy.is_last) puts("open");
    HIDE(flags);
    if (flags->is_dirty) puts("dirty"); // @access
    free(flags);
    return 0;
}
