// A socket option that writes through a pointer within its value is refused.
// test-warning: getsockopt request 0x23
#include "check.h"
#include <netinet/in.h>
#include <netinet/tcp.h>

int main(void) {
    int fd = OK(socket(AF_INET, SOCK_STREAM, 0));
    long request[8] = {};
    socklen_t length = sizeof request;
    if (getsockopt(fd, IPPROTO_TCP, TCP_ZEROCOPY_RECEIVE, request, &length) == -1)
        CHECK(errno == ENOPROTOOPT || errno == EINVAL || errno == ENOTCONN);
    return passed();
}
