// A TCP connection on loopback: addresses, options, peeking, discarding and shutdown.
#include "check.h"
#include <arpa/inet.h>
#include <netinet/tcp.h>

int main(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}}, peer, own;
    socklen_t length = sizeof address;
    int listener = OK(socket(AF_INET, SOCK_STREAM, 0));
    int client = OK(socket(AF_INET, SOCK_STREAM, 0));
    OK(bind(listener, (void *)&address, length));
    OK(listen(listener, 1));
    OK(getsockname(listener, (void *)&address, &length));
    OK(connect(client, (void *)&address, length));

    // A short buffer is filled, and the length says how much there was.
    memset(&peer, 0x5a, sizeof peer);
    length = 4;
    int server = OK(accept4(listener, (void *)&peer, &length, SOCK_CLOEXEC));
    CHECK(length == sizeof peer && all_bytes_are(&peer.sin_addr, 0x5a, 4));
    OK(getsockname(client, (void *)&own, &length));
    CHECK_EQ(peer.sin_port, own.sin_port);

    struct tcp_info info;
    length = sizeof info;
    OK(getsockopt(server, IPPROTO_TCP, TCP_INFO, &info, &length));
    CHECK_EQ(info.tcpi_state, TCP_ESTABLISHED);

    char data[] = "........";
    write_text(client, "abcdef");
    OK(shutdown(client, SHUT_WR));
    CHECK_EQ(recv(server, data, 2, MSG_PEEK | MSG_WAITALL), 2);
    CHECK_EQ(recv(server, data, 4, MSG_TRUNC | MSG_WAITALL), 4);
    CHECK_STR(data, "ab......");
    CHECK_EQ(recv(server, data, 8, MSG_WAITALL), 2);
    CHECK_STR(data, "ef......");
    return passed();
}
