// A loop runs off a local array.
// finding: overflow
// builds: -O0 -fno-stack-protector
// memcheck: sees only the crash
#include "../cases.h"

static void fill(int count) {
    static int i, last;
    long slots[4];
    for (i = 0, last = count; i < last; i++)
        slots[i] = 0x41; // @access
}

int main(void) {
    fill(EITHER(12, 4));
    return 0;
}
