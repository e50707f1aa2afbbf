// A loop frees a node, and then follows it.
// finding: use-after-free
#include "../cases.h"

int main(void) {
    struct node { long values[3]; struct node *next; } *head = NULL;
    for (int i = 0; i < 5; i++) {
        struct node *node = calloc(1, sizeof *node); // @allocated
        node->next = head;
        head = node;
    }
    while (head) {
        ONLY_RIGHT(struct node *next = head->next);
        free(head); // @freed
        head = EITHER(head->next, next); // @access
    }
    return 0;
}
