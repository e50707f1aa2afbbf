// A direct read that meets the end of its file fills more of the buffer than it says.
// test-output: varies
#include "check.h"

static void show(char *buffer, long got) {
    CHECK_EQ(got, 5);
    say("%.5s, then %d and %d", buffer, buffer[5], buffer[PAGE]);
    memset(buffer, 'x', 2 * PAGE);
}

int main(void) {
    write_file("file", "short", 0600);
    char *buffer = memset(map_pages(2, RW), 'x', 2 * PAGE);
    int fd = open("file", O_RDONLY | O_DIRECT);
    if (!machine_has(fd != -1 || errno != EINVAL, "direct I/O")) return 0;
    show(buffer, read(fd, buffer, 2 * PAGE));
    show(buffer, pread(OK(dup(fd)), buffer, 2 * PAGE, 0));

    fd = OK(open("file", O_RDONLY));
    OK(fcntl(fd, F_SETFL, O_DIRECT));
    show(buffer, readv(fd, (struct iovec[]){{buffer, PAGE}, {buffer + PAGE, PAGE}}, 2));
    return passed();
}
