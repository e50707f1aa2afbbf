// A short read replays whole when another process has turned on O_DIRECT for the same open file.
// test-output: varies
#include "ancillary.h"

static void read_from(int fd, int scatters) {
    char *buffer = memset(map_pages(2, RW), 'x', 2 * PAGE);
    OK(lseek(fd, 0, SEEK_SET));
    CHECK_EQ(scatters ? readv(fd, &(struct iovec){buffer, 2 * PAGE}, 1) : read(fd, buffer, 2 * PAGE), 5);
    say("%.5s, then %d and %d", buffer, buffer[5], buffer[PAGE]);
}

static void read_both_ways(int fd) { read_from(fd, 0), read_from(fd, 1); }

int main(void) {
    write_file("file", "short", 0600);
    int probe = open("file", O_RDONLY | O_DIRECT), pair[2];
    if (!machine_has(probe != -1 || errno != EINVAL, "direct I/O")) return 0;
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    int inherited = OK(open("file", O_RDONLY));
    read_both_ways(inherited);
    if (!OK(fork())) {
        OK(fcntl(inherited, F_SETFL, O_DIRECT));
        OK(write(pair[1], "1", 1));
        OK(fcntl(receive_descriptor(pair[1]), F_SETFL, O_DIRECT));
        OK(write(pair[1], "2", 1));
        _exit(0);
    }
    char byte;
    CHECK_EQ(read(pair[0], &byte, 1), 1);
    read_both_ways(inherited);

    int sent = OK(open("file", O_RDONLY));
    read_both_ways(sent);
    send_descriptor(pair[0], OK(dup(sent)));
    CHECK_EQ(read(pair[0], &byte, 1), 1);
    read_both_ways(sent);
    OK(wait(NULL));
    return passed();
}
