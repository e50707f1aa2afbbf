// Code is written through one view of a page and executed through another.
#include "code.h"

int main(void) {
    int fd = OK(memfd_create("code", 0));
    OK(ftruncate(fd, PAGE));
    char *executable = map_file(fd, 1, RX, MAP_SHARED);
    char initial[RETURN_SIZE];
    emit_return(initial, 1000);
    CHECK_EQ(write(fd, initial, RETURN_SIZE), RETURN_SIZE);
    CHECK_EQ(call(executable), 1000);

    // The writable view appears only after the code has run.
    char *writable = map_file(fd, 1, RW, MAP_SHARED);
    OK(close(fd));
    for (int version = 0; version < 50; version++) {
        emit_return(writable, version);
        CHECK_EQ(call(executable), version);
    }
    return passed();
}
