// A thread watches the buffer of another's blocked read, and writes beside the bytes that arrive.
// test-output: varies
#include "check.h"

static int ends[2];
static volatile char buffer[64];

static THREAD(read_into_buffer) { return (void *)read(ends[0], (char *)buffer, sizeof buffer); }

int main(void) {
    OK(pipe(ends));
    pthread_t reader = start_thread(read_into_buffer, 0);
    usleep(2000);
    buffer[40] = 'm';
    write_text(ends[1], "data");
    long spins = 0;
    while (buffer[3] != 'a') spins++;
    CHECK_EQ(join_thread(reader), 4);
    CHECK_EQ(buffer[40], 'm');
    say("%ld spins", spins);
    return 0;
}
