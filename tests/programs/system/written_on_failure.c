// Some calls write to memory and then fail, and what they wrote replays. Kernels differ in how
// much that is, so it is printed and not checked.
// test-output: varies
#include "check.h"
#include <netinet/in.h>

static int socket_holding(const char *text) {
    int ends[2];
    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    write_text(ends[0], text);
    return ends[1];
}

static void fail_late(void) {
    int ends[2] = {-1, -1};
    FAILS(socketpair(AF_INET, SOCK_STREAM, 0, ends), EOPNOTSUPP);
    say("socketpair: %d", ends[0] != -1);

    // The processor time of a process whose id is too high to exist.
    int timer = -1;
    FAILS(syscall(SYS_timer_create, ~5000000u << 3 | 2, NULL, &timer), EINVAL);
    say("timer_create: %d", timer != -1);

    char *pages = memset(map_pages(2, RW), 'x', 2 * PAGE), *last = pages + PAGE - 4;
    OK(munmap(pages + PAGE, PAGE));
    unsigned char resident[2] = {0x5a, 0x5a};
    FAILS(mincore(pages, 2 * PAGE, resident), ENOMEM);
    say("mincore: %d", resident[0] != 0x5a);

    int mode = -1;
    static long nodes[1024];
    CHECK_EQ(syscall(SYS_get_mempolicy, &mode, nodes, 64L * COUNT(nodes), 0L, 0L), -1);
    say("get_mempolicy: %d", mode);

    OK(symlink("a long target", "link"));
    FAILS(syscall(SYS_readlink, "link", last, 100), EFAULT);
    OK(unlink("link"));
    say("readlink: %.4s", last);

    char data[8] = {};
    struct sockaddr_storage from;
    FAILS(recvfrom(socket_holding("from"), data, 7, 0, (void *)&from, &(socklen_t){-1}), EINVAL);
    say("recvfrom: %s", data);

    struct iovec parts[] = {{data, 4}, {pages + PAGE, 4}};
    struct mmsghdr messages[] = {{{.msg_iov = parts, .msg_iovlen = 1}, 0},
                                 {{.msg_iov = parts, .msg_iovlen = 2}, 0}};
    OK(mmap(pages + PAGE, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    FAILS(recvmsg(socket_holding("one message"), &messages[1].msg_hdr, 0), EFAULT);
    say("recvmsg: %s", data);

    OK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends));
    write_text(ends[0], "good");
    write_text(ends[0], "too long");
    messages[0].msg_hdr.msg_iov = &(struct iovec){pages, 4};
    CHECK_EQ(recvmmsg(ends[1], messages, 2, 0, NULL), 1);
    say("recvmmsg: %s", data);

    struct mmsghdr *before_hole = (struct mmsghdr *)(pages + PAGE) - 1;
    *before_hole = messages[0];
    CHECK_EQ(recvmmsg(socket_holding("last"), before_hole, 2, MSG_DONTWAIT, NULL), 1);
    CHECK(!memcmp(pages, "last", 4));
}

static THREAD(wait_for_token) {
    await_token((long)argument);
    return NULL;
}

int main(void) {
    fail_late();
    int ends[2];
    OK(pipe(ends));
    pthread_t other = start_thread(wait_for_token, ends[0]);
    fail_late();
    send_token(ends[1]);
    join_thread(other);
    return passed();
}
