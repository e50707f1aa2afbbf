// A short direct read replays whole, however the program came by the descriptor.
// test-output: varies
#include "ancillary.h"

static void read_from(int fd) {
    char *buffer = memset(map_pages(2, RW), 'x', 2 * PAGE);
    CHECK_EQ(pread(fd, buffer, 2 * PAGE, 0), 5);
    say("%.5s, then %d and %d", buffer, buffer[5], buffer[PAGE]);
}

int main(int argc, char **argv) {
    if (argc > 1) return read_from(STDIN_FILENO), read_from(50), passed();
    write_file("file", "short", 0600);
    int fd = open("file", O_RDONLY | O_DIRECT), pair[2];
    if (!machine_has(fd != -1 || errno != EINVAL, "direct I/O")) return 0;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    send_descriptor(pair[0], fd);
    read_from(receive_descriptor(pair[1]));

    int plain = OK(open("file", O_RDONLY)), earlier_copy = OK(dup(plain));
    OK(fcntl(plain, F_SETFL, O_DIRECT));
    read_from(earlier_copy);

    OK(dup2(fd, STDIN_FILENO));
    OK(dup2(fd, 50));
    OK(execl(argv[0], argv[0], "inherited", NULL));
}
