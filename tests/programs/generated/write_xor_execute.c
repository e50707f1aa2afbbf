// Code is rewritten between flips of its page from executable to writable.
#include "code.h"

int main(void) {
    char *code = map_pages(1, RW);
    for (int version = 0; version < 50; version++) {
        OK(mprotect(code, PAGE, RW));
        memset(code, 0x90, version);
        emit_return(code + version, version);
        OK(mprotect(code, PAGE, RX));
        CHECK_EQ(call(code), version);
    }
    return passed();
}
