// Code in a writable page changes with no system call, also after it has become hot.
#include "code.h"

int main(void) {
    char *code = map_pages(1, RWX);
    for (int version = 0; version < 200; version++) {
        emit_return(code, version % 7);
        int calls = version % 50 ? 1 : 20000;
        for (int i = 0; i < calls; i++) CHECK_EQ(call(code), version % 7);
    }
    return passed();
}
