// The kernel overwrites code that has run, as the buffer of a read.
#include "code.h"

int main(void) {
    char *code = map_pages(1, RWX), next[RETURN_SIZE];
    int ends[2];
    OK(pipe(ends));
    for (int version = 0; version < 10; version++) {
        emit_return(next, version);
        CHECK_EQ(write(ends[1], next, RETURN_SIZE), RETURN_SIZE);
        CHECK_EQ(read(ends[0], code, RETURN_SIZE), RETURN_SIZE);
        CHECK_EQ(call(code), version);
    }
    return passed();
}
