// A sum starts from a local that was never set.
// finding: uninitialised
#include "../cases.h"

static int sum(int count) {
    int total ONLY_RIGHT(= 0);
    for (int i = 0; i < count; i++) total += i;
    return total;
}

int main(void) {
    if (sum(3) > 100) puts("large"); // @access
    return 0;
}
