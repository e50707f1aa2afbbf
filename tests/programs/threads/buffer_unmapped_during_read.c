// A blocked read whose buffer another thread takes away fails with EFAULT.
#include "check.h"

static int ends[2];

static THREAD(read_into) {
    FAILS(read(ends[0], argument, 4), EFAULT);
    return NULL;
}

int main(void) {
    OK(pipe(ends));
    char *buffer = map_pages(1, RW);
    pthread_t reader = start_thread(read_into, (long)buffer);
    usleep(2000);
    OK(mmap(buffer, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
    write_text(ends[1], "data");
    join_thread(reader);
    return passed();
}
