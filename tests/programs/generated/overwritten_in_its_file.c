// Code mapped from a file changes when the file is written.
#include "code.h"

int main(void) {
    int fd = OK(memfd_create("code", 0));
    OK(ftruncate(fd, PAGE));
    char *code = map_file(fd, 1, RX, MAP_SHARED), next[RETURN_SIZE];
    for (int version = 0; version < 10; version++) {
        emit_return(next, version);
        CHECK_EQ(pwrite(fd, next, RETURN_SIZE, 0), RETURN_SIZE);
        CHECK_EQ(call(code), version);
    }
    return passed();
}
