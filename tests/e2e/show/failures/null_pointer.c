// signal
struct node { int value; struct node *next; };

__attribute__((noinline)) int second(struct node *list) {
    return list->next->value; // @failure
}

int main(int argc, char **argv) {
    struct node only = {argc, 0};
    return second(&only) + 1;
}
