// recvmsg writes back the sender's name, credentials, lengths and truncation flags.
#include "check.h"
#include <sys/un.h>

static int bound_to(const char *path) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strcpy(address.sun_path, path);
    int fd = OK(socket(AF_UNIX, SOCK_DGRAM, 0));
    OK(bind(fd, (void *)&address, sizeof address));
    return fd;
}

int main(void) {
    int receiver = bound_to("receiver"), sender = bound_to("sender");
    struct sockaddr_un to = {AF_UNIX, "receiver"}, from = {};
    OK(setsockopt(receiver, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)));
    CHECK_EQ(sendto(sender, "0123456789", 10, 0, (void *)&to, sizeof to), 10);

    char data[] = "......";
    long control[32];
    struct iovec part = {data, 4};
    struct msghdr message = {&from, sizeof from, &part, 1, control, sizeof control, 0};
    CHECK_EQ(recvmsg(receiver, &message, MSG_TRUNC), 10);
    CHECK_STR(data, "0123..");
    CHECK_STR(from.sun_path, "sender");
    CHECK(message.msg_namelen == 2 + sizeof "sender" && message.msg_flags == MSG_TRUNC);
    CHECK_EQ(message.msg_controllen, CMSG_SPACE(sizeof(struct ucred)));
    CHECK_EQ(((struct ucred *)CMSG_DATA(CMSG_FIRSTHDR(&message)))->pid, getpid());
    return passed();
}
