// Whatever call one thread blocks in, another thread gets to run and release it.
#include "check.h"
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/sendfile.h>

enum { LARGE = 64 * PAGE };
static int ends[2], pair[2], event, locked, record_locked;
static char sent[LARGE], received[LARGE];
static struct flock whole_file = {.l_type = F_WRLCK};

static THREAD(block) {
    eventfd_t value;
    OK(open("fifo", O_RDONLY));
    OK(flock(OK(open("lock", O_RDONLY)), LOCK_EX));
    OK(fcntl(OK(open("records", O_RDWR)), F_OFD_SETLKW, &whole_file));
    OK(eventfd_read(event, &value));
    CHECK_EQ(writev(ends[1], &(struct iovec){sent, LARGE}, 1), LARGE);
    for (long left = LARGE; left;) left -= OK(sendfile(ends[1], record_locked, NULL, left));
    CHECK_EQ(recv(pair[0], received, LARGE, MSG_WAITALL), LARGE);
    CHECK(all_bytes_are(received, 's', LARGE));
    return NULL;
}

int main(void) {
    char chunk[4 * PAGE];
    memset(sent, 's', LARGE);
    OK(mkfifo("fifo", 0600));
    OK(flock(locked = create_file("lock", 0), LOCK_EX));
    OK(fcntl(record_locked = create_file("records", LARGE), F_OFD_SETLK, &whole_file));
    event = OK(eventfd(0, 0));
    OK(pipe(ends));
    OK(socketpair(AF_UNIX, SOCK_STREAM, 0, pair));

    pthread_t thread = start_thread(block, 0);
    usleep(1000), OK(open("fifo", O_WRONLY));
    usleep(1000), OK(close(locked));
    usleep(1000), OK(fcntl(record_locked, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK}));
    usleep(1000), OK(eventfd_write(event, 1));
    for (long left = 2 * LARGE; left;) left -= OK(read(ends[0], chunk, sizeof chunk));
    CHECK_EQ(send(pair[1], sent, LARGE, 0), LARGE);
    join_thread(thread);
    return passed();
}
