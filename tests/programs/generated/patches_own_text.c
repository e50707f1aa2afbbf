// A program reads its own code unchanged, then hooks a function and plants a breakpoint in it.
#include "code.h"

extern char original[], replacement[];
ASSEMBLY(original, "mov $1, %eax; ret");
ASSEMBLY(replacement, "mov $2, %eax; ret");

static volatile int breakpoints;

static HANDLER(remove_breakpoint) {
    breakpoints++;
    CHECK_EQ(--SAVED(RIP), replacement);
    replacement[0] = 0xb8;
}

int main(void) {
    char *start = (char *)((long)original & -PAGE);
    CHECK_EQ(call(original), 1);
    CHECK(!memcmp(original, "\xb8\1\0\0\0\xc3", RETURN_SIZE));
    OK(mprotect(start, replacement + RETURN_SIZE - start, RWX));
    emit_jump(original, replacement);
    CHECK_EQ(call(original), 2);
    on_signal(SIGTRAP, remove_breakpoint, 0);
    replacement[0] = 0xcc;
    CHECK_EQ(call(original), 2);
    CHECK_EQ(breakpoints, 1);
    return passed();
}
