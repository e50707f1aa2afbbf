// io_uring is refused with a warning, and the program can fall back.
// test-warning: io_uring
#include "check.h"

int main(void) {
    char parameters[120] = {};
    CHECK(syscall(SYS_io_uring_setup, 4, parameters) >= 0 || errno == ENOSYS || errno == EPERM);
    return passed();
}
