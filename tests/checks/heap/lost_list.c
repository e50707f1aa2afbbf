// The only pointer to a list is overwritten.
// finding: leak
#include "../cases.h"

int main(void) {
    static struct node { struct node *next; char text[24]; } *head, *kept;
    kept = calloc(1, sizeof *kept);
    for (int i = 0; i < 3; i++) {
        struct node *node = calloc(1, sizeof *node); // @allocated
        node->next = head;
        head = node;
        node = NULL;
    }
    ONLY_WRONG(head = NULL);
    return 0;
}
