// Random bytes from every source replay.
// test-output: varies
#include "check.h"
#include <sys/random.h>

int main(void) {
    uint64_t values[4] = {};
    CHECK_EQ(getrandom(&values[0], 8, 0), 8);
    CHECK_EQ(syscall(SYS_getrandom, &values[1], 8, GRND_NONBLOCK), 8);
    OK(getentropy(&values[2], 8));
    CHECK_EQ(read(OK(open("/dev/urandom", O_RDONLY)), &values[3], 8), 8);
    for (int i = 0; i < 4; i++) {
        CHECK(values[i] != values[(i + 1) % 4]);
        say("%016lx", values[i]);
    }
    return 0;
}
