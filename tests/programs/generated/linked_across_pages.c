// Code on an unchanged page jumps, or runs on, into a page that changes.
#include "code.h"

int main(void) {
    char *first = map_pages(2, RW), *second = first + PAGE, *straddling = second - 2;
    emit_jump(first, second + 64);
    emit_return(straddling, 0);
    OK(mprotect(first, PAGE, RX));
    for (int version = 0; version < 10; version++) {
        OK(mprotect(second, PAGE, RW));
        emit_return(second + 64, version);
        second[0] = version; // The second byte of the straddling instruction's immediate.
        OK(mprotect(second, PAGE, RX));
        for (int i = 0; i < 100; i++) {
            CHECK_EQ(call(first), version);
            CHECK_EQ(call(straddling), version << 8);
        }
    }
    return passed();
}
