// A child sends its parent an open file, which the parent maps.
#include "ancillary.h"

int main(void) {
    int pair[2];
    OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    pid_t child = OK(fork());
    if (child == 0) {
        int fd = OK(memfd_create("gift", 0));
        write_text(fd, "contents");
        send_descriptor(pair[1], fd);
        _exit(7);
    }
    int fd = receive_descriptor(pair[0]);
    CHECK_EQ(fd, pair[1] + 1);
    CHECK_STR(map_file(fd, 1, PROT_READ, MAP_SHARED), "contents");
    CHECK_EXITS(child, 7);
    return passed();
}
