// sendmmsg and recvmmsg write each message's length, sender and timestamp.
// test-output: varies
#include "check.h"
#include <arpa/inet.h>

int main(void) {
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}}, from[2];
    socklen_t length = sizeof address;
    int fd = OK(socket(AF_INET, SOCK_DGRAM, 0));
    OK(bind(fd, (void *)&address, length));
    OK(getsockname(fd, (void *)&address, &length));
    OK(connect(fd, (void *)&address, length));
    OK(setsockopt(fd, SOL_SOCKET, SO_TIMESTAMP, &(int){1}, sizeof(int)));

    char data[2][8] = {};
    long control[2][8];
    struct iovec out[] = {{"one", 3}, {"three", 5}}, in[] = {{data[0], 8}, {data[1], 8}};
    struct mmsghdr sent[2] = {}, received[2] = {};
    for (int i = 0; i < 2; i++) {
        sent[i].msg_hdr = (struct msghdr){.msg_iov = &out[i], .msg_iovlen = 1};
        received[i].msg_hdr = (struct msghdr){&from[i], length, &in[i], 1, control[i], 64, 0};
    }
    CHECK_EQ(sendmmsg(fd, sent, 2, 0), 2);
    CHECK_EQ(recvmmsg(fd, received, 2, 0, &(struct timespec){1000, 0}), 2);
    for (int i = 0; i < 2; i++) {
        CHECK(sent[i].msg_len == out[i].iov_len && received[i].msg_len == out[i].iov_len);
        CHECK_EQ(from[i].sin_port, address.sin_port);
        struct timeval *when = (void *)CMSG_DATA(CMSG_FIRSTHDR(&received[i].msg_hdr));
        say("%s from port %d at %ld", data[i], ntohs(from[i].sin_port), when->tv_usec);
    }
    return 0;
}
