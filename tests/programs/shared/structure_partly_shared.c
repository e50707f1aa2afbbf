// A path or a structure that a system call takes may run into shared memory, or out of it.
#include "check.h"

#include <net/if.h>
#include <sys/msg.h>
#include <sys/un.h>

static void use(char *edge) {
    OK(close(OK(open(strcpy(edge - 5, "a-long-name"), O_CREAT | O_WRONLY, 0600))));
    OK(unlink("a-long-name"));

    struct timespec *time = (void *)(edge - 8);
    *time = (struct timespec){0, 1000};
    OK(nanosleep(time, NULL));
    time->tv_nsec = -1;
    OK(syscall(SYS_clock_gettime, CLOCK_REALTIME, time));
    CHECK(time->tv_sec > 1000 && time->tv_nsec >= 0);

    struct rlimit *limit = (void *)(edge - 8), expected;
    OK(getrlimit(RLIMIT_NOFILE, &expected));
    OK(getrlimit(RLIMIT_NOFILE, limit));
    CHECK(!memcmp(limit, &expected, sizeof expected));
    OK(setrlimit(RLIMIT_NOFILE, limit));

    struct sockaddr_un *place = (void *)(edge - 4);
    *place = (struct sockaddr_un){AF_UNIX, "listener"};
    OK(bind(OK(socket(AF_UNIX, SOCK_STREAM, 0)), (void *)place, sizeof *place));
    OK(unlink("listener"));

    struct iovec *vector = (void *)(edge - 8);
    *vector = (struct iovec){"vector\n", 7};
    CHECK_EQ(writev(STDOUT_FILENO, vector, 1), 7);

    struct message { long type; char text[2000]; } *sent = (void *)(edge - 1504), received;
    int queue = OK(msgget(IPC_PRIVATE, 0600));
    sent->type = 1, memset(sent->text, 'm', sizeof sent->text);
    int result = msgsnd(queue, sent, sizeof sent->text, 0);
    msgrcv(queue, &received, sizeof received.text, 0, IPC_NOWAIT);
    OK(msgctl(queue, IPC_RMID, NULL));
    CHECK(!result && all_bytes_are(received.text, 'm', sizeof received.text));

    for (int before = -8; before <= 8; before += 16) {
        struct ifconf list = {.ifc_len = 1000, .ifc_buf = memset(edge - before, 0, 1000)};
        OK(ioctl(OK(socket(AF_INET, SOCK_DGRAM, 0)), SIOCGIFCONF, &list));
        CHECK(list.ifc_len > 0 && list.ifc_len % sizeof(struct ifreq) == 0);
        CHECK_STR(list.ifc_req->ifr_name, "lo");
        CHECK_EQ(list.ifc_req->ifr_addr.sa_family, AF_INET);
    }
}

int main(void) {
    char *pages = map_pages(3, RW);
    OK(mmap(pages + PAGE, PAGE, RW, MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    use(pages + PAGE);
    use(pages + 2 * PAGE);

    // What lies beyond the edge counts only if the call needs it.
    OK(mprotect(pages + 2 * PAGE, PAGE, PROT_NONE));
    struct sockaddr *family = (void *)(pages + 2 * PAGE - 2);
    family->sa_family = AF_UNIX;
    int fd = OK(socket(AF_UNIX, SOCK_STREAM, 0));
    FAILS(bind(fd, family, 8), EFAULT);
    OK(bind(fd, family, 2));
    FAILS(access(memset(family, 'a', 2), F_OK), EFAULT);
    return passed();
}
