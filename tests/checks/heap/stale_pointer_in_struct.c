// A stale pointer is copied with its structure, through memcpy and realloc.
// finding: use-after-free
// builds: -O0 | -O2
#include "../cases.h"

int main(void) {
    struct entry { long key; char *name; long spare[6]; } first = {1, strdup("first"), {0}}; // @allocated
    struct entry *table = malloc(sizeof *table);
    table[0] = first;
    size_t size = 4000 * sizeof *table;
    HIDE(size);
    table = realloc(table, size);
    memmove(table + 1, table, size / 4000);
    ONLY_WRONG(free(first.name)); // @freed
    char *other = strdup("other");
    printf("%d\n", table[1].name[0] == other[0]); // @access
    ONLY_RIGHT(free(first.name));
    free(other);
    free(table);
    return 0;
}
