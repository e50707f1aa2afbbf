// poll, select and epoll report what is ready and nothing else.
#include "check.h"
#include <sys/epoll.h>

int main(void) {
    int full[2], empty[2];
    OK(pipe(full));
    OK(pipe(empty));
    send_token(full[1]);

    struct pollfd polled[] = {{empty[0], POLLIN, -1}, {full[0], POLLIN, 0}, {999, POLLIN, 0}};
    CHECK_EQ(poll(polled, 3, -1), 2);
    CHECK(polled[0].revents == 0 && polled[1].revents == POLLIN && polled[2].revents == POLLNVAL);

    // The kernel touches only as many words of a set as the first argument needs.
    char *edge = map_pages(2, RW) + PAGE;
    OK(mprotect(edge, PAGE, PROT_NONE));
    long *readable = (long *)edge - 1;
    *readable = 1L << full[0] | 1L << empty[0];
    CHECK_EQ(select(empty[0] + 1, (fd_set *)readable, NULL, NULL, NULL), 1);
    CHECK_EQ(*readable, 1L << full[0]);

    int epoll = OK(epoll_create1(0));
    struct epoll_event events[2] = {[1].data.u64 = 5};
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, empty[0], &(struct epoll_event){EPOLLIN, {.u64 = 1}}));
    struct epoll_event on_edge = {EPOLLIN | EPOLLET, {.u64 = 2}};
    OK(epoll_ctl(epoll, EPOLL_CTL_ADD, full[0], &on_edge));
    CHECK_EQ(epoll_wait(epoll, events, 2, -1), 1);
    CHECK(events[0].data.u64 == 2 && events[1].data.u64 == 5);
    CHECK_EQ(epoll_wait(epoll, events, 2, 1), 0);
    return passed();
}
