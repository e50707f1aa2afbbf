// A read whose count runs past its buffer's mapping, while another thread watches the buffer.
#include "check.h"
static volatile char *buffer;
static int ends[2];
static THREAD(reader) { return (void *)read(ends[0], (char *)buffer, 2 * PAGE); }

int main(void) {
    buffer = map_pages(2, RW);
    OK(munmap((char *)buffer + PAGE, PAGE));
    OK(pipe(ends));
    pthread_t thread = start_thread(reader, 0);
    usleep(20000);
    if (!OK(fork())) usleep(20000), send_token(ends[1]), _exit(0);
    while (!*buffer) {}
    CHECK_EQ(join_thread(thread), 1);
    return passed();
}
