// A long name overwrites a return address.
// finding: overflow
// builds: -O0 -fno-stack-protector | -O0 -fstack-protector-all
// memcheck: sees only the crash
#include "../cases.h"

static void greet(const char *name) {
    char buffer[16];
    strcpy(buffer, name); // @access
    puts("hello");
}

int main(void) {
    greet(EITHER("a name that is far too long for the buffer of its function", "short"));
    return 0;
}
