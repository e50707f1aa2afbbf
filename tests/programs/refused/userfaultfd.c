// userfaultfd is refused with a warning.
// test-warning: userfaultfd
#include "check.h"

int main(void) {
    CHECK(syscall(SYS_userfaultfd, 0) >= 0 || errno == ENOSYS || errno == EPERM);
    return passed();
}
