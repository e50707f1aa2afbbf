// Kernel asynchronous I/O is refused with a warning.
// test-warning: io_setup
#include "check.h"

int main(void) {
    unsigned long context = 0;
    CHECK(syscall(SYS_io_setup, 1, &context) == 0 || errno == ENOSYS || errno == EPERM);
    return passed();
}
