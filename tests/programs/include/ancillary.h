// Passing a descriptor over a Unix socket.
#pragma once

#include "check.h"

union descriptor_message {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

static inline void send_descriptor(int socket, int fd) {
    union descriptor_message control = {{CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS}};
    memcpy(CMSG_DATA(&control.header), &fd, sizeof fd);
    struct msghdr message = {NULL, 0, &(struct iovec){"d", 1}, 1, &control, sizeof control, 0};
    CHECK_EQ(sendmsg(socket, &message, 0), 1);
}

static inline int receive_descriptor(int socket) {
    union descriptor_message control = {};
    char byte;
    int fd;
    struct msghdr message = {NULL, 0, &(struct iovec){&byte, 1}, 1, &control, sizeof control, 0};
    CHECK_EQ(recvmsg(socket, &message, 0), 1);
    CHECK_EQ(control.header.cmsg_type, SCM_RIGHTS);
    memcpy(&fd, CMSG_DATA(&control.header), sizeof fd);
    return fd;
}
