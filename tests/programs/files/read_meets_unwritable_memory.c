// What a read copies before it meets unwritable memory is there in replay, counted or not.
#include "check.h"

static char *edge;

static void show(const char *what, long result) {
    int written = 0;
    for (char *at = edge - 2 * PAGE; at < edge; at++) written += *at != '.';
    say("%s gave %ld and wrote %d", what, result, written);
    memset(edge - 2 * PAGE, '.', 2 * PAGE);
}

// The reading end of a pipe or a socket that holds three pages, in separate pieces.
static int filled(int socket_type) {
    int ends[2];
    char page[PAGE];
    OK(socket_type ? socketpair(AF_UNIX, socket_type, 0, ends) : pipe(ends));
    for (int i = 0; i < 3; i++) CHECK_EQ(write(ends[1], memset(page, 'a' + i, PAGE), PAGE), PAGE);
    return ends[0];
}

static void try_all(void) {
    char *start = edge - PAGE - 1024;
    struct iovec parts[] = {{start, PAGE + 512}, {edge, PAGE}};
    show("a pipe", read(filled(0), start, 3 * PAGE));
    show("a pipe, at once", read(filled(0), edge - 1024, PAGE));
    show("a stream", recv(filled(SOCK_STREAM), start, 3 * PAGE, 0));
    show("readv", readv(filled(0), parts, 2));
    show("recvmsg", recvmsg(filled(SOCK_STREAM), &(struct msghdr){NULL, 0, parts, 2}, 0));
    show("a datagram", recv(filled(SOCK_DGRAM), edge - 1024, PAGE, 0));
    show("a bad sender", recvfrom(filled(SOCK_DGRAM), start, PAGE, 0, (void *)parts, (void *)edge));
}

static THREAD(try_beside_main) { return try_all(), NULL; }

int main(void) {
    edge = (char *)memset(map_pages(3, RW), '.', 3 * PAGE) + 2 * PAGE;
    OK(mprotect(edge, PAGE, PROT_NONE));
    try_all();
    run_threads(try_beside_main, 1);
    return passed();
}
