// A write interrupted after some progress returns a short count, and is not repeated.
#include "alarms.h"

int main(void) {
    int ends[2], queued;
    OK(pipe(ends));
    int capacity = OK(fcntl(ends[1], F_SETPIPE_SZ, 2 * PAGE));
    start_alarms(NULL, SA_RESTART);
    CHECK_EQ(write(ends[1], map_pages(8, RW), 8 * PAGE), capacity);
    stop_alarms();
    OK(ioctl(ends[0], FIONREAD, &queued));
    CHECK_EQ(queued, capacity);
    return passed();
}
