// A call that the recorder does not know gets ENOSYS and a warning with its number.
// test-warning: 9999
#include "check.h"

int main(void) {
    FAILS(syscall(9999), ENOSYS);
    return passed();
}
