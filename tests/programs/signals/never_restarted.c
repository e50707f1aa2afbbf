// Sleeps and polls end with EINTR despite SA_RESTART, and report the time that was left.
#include "alarms.h"

#define INTERRUPTED(call) (start_alarms(NULL, SA_RESTART), FAILS(call, EINTR), stop_alarms())

int main(void) {
    struct timespec long_time = {1000, 0}, left = {};
    struct timeval timeout = {1000, 0};
    INTERRUPTED(nanosleep(&long_time, &left));
    CHECK(left.tv_sec > 800 && left.tv_sec <= 1000);
    left.tv_sec = 0;
    INTERRUPTED(syscall(SYS_nanosleep, &long_time, &left));
    CHECK(left.tv_sec > 800 && left.tv_sec <= 1000);
    INTERRUPTED(syscall(SYS_select, 0, NULL, NULL, NULL, &timeout));
    CHECK(timeout.tv_sec > 800 && timeout.tv_sec < 1000);
    INTERRUPTED(poll(NULL, 0, 1000000));
    return passed();
}
