// The kernel cannot copy bytes that it makes at each read to the output, so the program must.
// test-warning: sendfile from a device or a file of the kernel's
// test-output: varies
#include "check.h"

#include <sys/sendfile.h>

static void copy_to_output(const char *path) {
    char bytes[36];
    int fd = OK(open(path, O_RDONLY));
    if (sendfile(STDOUT_FILENO, fd, NULL, sizeof bytes) != -1) return;
    CHECK_EQ(errno, EINVAL);
    OK(write(STDOUT_FILENO, bytes, OK(read(fd, bytes, sizeof bytes))));
}

int main(void) {
    copy_to_output("/proc/sys/kernel/random/uuid");
    copy_to_output("/dev/urandom");
    return passed();
}
