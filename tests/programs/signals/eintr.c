// Without SA_RESTART a handler ends each kind of blocking call with EINTR.
#include "alarms.h"
#include <linux/futex.h>
#include <sys/file.h>

#define INTERRUPTED(call) (start_alarms(NULL, 0), FAILS(call, EINTR), stop_alarms())

int main(void) {
    int ends[2], pair[2], word = 0;
    char byte = 'x';
    OK(pipe(ends));
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));
    OK(mkfifo("fifo", 0600));
    OK(flock(create_file("lock", 0), LOCK_EX));
    int second = OK(open("lock", O_RDONLY));
    INTERRUPTED(read(ends[0], &byte, 1));
    INTERRUPTED(recv(pair[0], &byte, 1, 0));
    INTERRUPTED(open("fifo", O_RDONLY));
    INTERRUPTED(flock(second, LOCK_EX));
    INTERRUPTED(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, NULL));
    INTERRUPTED(pause());
    CHECK_EQ(byte, 'x');
    return passed();
}
