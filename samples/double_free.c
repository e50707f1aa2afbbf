// A node is freed by both of its owners. The allocator hands the same address out many times before
// that, and none of those is a mistake.
//
//   ttd record -o free.ttd -- ./double_free
//   ttd monitor free.ttd double-free

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    char *name;
};

static void rename_entry(struct entry *entry, const char *name) {
    free(entry->name); // @first
    entry->name = *name ? strdup(name) : entry->name;
}

int main(void) {
    const char *names[] = {"alpha", "beta", "gamma", ""};
    struct entry entry = {NULL};
    for (int i = 0; i < 4; i++)
        rename_entry(&entry, names[i]);
    puts("renamed");
    free(entry.name); // @second
    return 0;
}
