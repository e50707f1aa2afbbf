// A request that ttd does not know fails on a bad descriptor as any other does, with no warning.
#include "check.h"

int main(void) {
    for (int fd = 990; fd < 1010; fd++) {
        FAILS(ioctl(fd, 0x7777, 0), EBADF);
        FAILS(fcntl(fd, 7777, 0), EBADF);
    }
    FAILS(ioctl(-1, 0x7777, 0), EBADF);
    FAILS(ioctl(OK(open(".", O_PATH)), 0x7777, 0), EBADF);
    return passed();
}
