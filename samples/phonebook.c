// Removes a name from a linked list, then prints the rest. Removing the last name crashes.
//
//   phonebook carol    fails, with SIGSEGV
//   phonebook bob      passes

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct entry {
    const char *name;
    struct entry *previous, *next;
};

static void append(struct entry *head, const char *name) {
    struct entry *last = head;
    while (last->next)
        last = last->next;
    last->next = calloc(1, sizeof *last);
    last->next->name = name;
    last->next->previous = last;
}

static struct entry *find(struct entry *head, const char *name) {
    struct entry *found = NULL;
    for (struct entry *entry = head->next; entry; entry = entry->next) {
        if (strcmp(entry->name, name) == 0) // @match
            found = entry;
    }
    return found;
}

static void unlink_entry(struct entry *entry) {
    entry->previous->next = entry->next;
    entry->next->previous = entry->previous;
    free(entry);
}

int main(int argc, char **argv) {
    struct entry head = {0};
    append(&head, "alice");
    append(&head, "bob");
    append(&head, "carol");
    struct entry *leaver = argc > 1 ? find(&head, argv[1]) : NULL;
    if (leaver)
        unlink_entry(leaver);
    for (struct entry *entry = head.next; entry; entry = entry->next)
        puts(entry->name);
    return 0;
}
