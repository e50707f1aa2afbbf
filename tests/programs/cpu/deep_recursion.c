// Calls nest 200,000 deep, and either return one by one or are abandoned by longjmp.
#include "check.h"

static jmp_buf top;

__attribute__((noipa)) static long descend(long depth, bool jump) {
    if (depth > 0) return descend(depth - 1, jump) + 1;
    if (jump) longjmp(top, 1);
    return 0;
}

int main(void) {
    for (volatile int i = 0; i < 10; i++) {
        CHECK_EQ(descend(200000, false), 200000);
        if (!setjmp(top)) FAIL("returned %ld", descend(200000, true));
    }
    return passed();
}
