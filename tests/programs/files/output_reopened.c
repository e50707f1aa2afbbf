// Output written through /dev/stdout, or a descriptor that came over a socket, is replayed too.
#include "ancillary.h"

int main(void) {
    int pair[2];
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    send_descriptor(pair[0], STDOUT_FILENO);
    write_text(receive_descriptor(pair[1]), "through a socket\n");
    write_text(OK(open("/dev/stdout", O_WRONLY | O_APPEND)), "through /dev/stdout\n");
    write_text(OK(open("/dev/stderr", O_WRONLY | O_APPEND)), "through /dev/stderr\n");
    return 0;
}
