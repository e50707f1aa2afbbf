// Every clock replays, through libc and as a system call, and the two agree.
// test-output: varies
#include "check.h"
#include <sys/times.h>

static long nanoseconds(struct timespec time) { return time.tv_sec * 1000000000 + time.tv_nsec; }

int main(void) {
    struct timespec before, between, after;
    for (clockid_t clock = CLOCK_REALTIME; clock <= CLOCK_BOOTTIME; clock++) {
        OK(clock_gettime(clock, &before));
        OK(clock_getres(clock, &after));
        say("clock %d: %ld by %ld", clock, nanoseconds(before), nanoseconds(after));
    }
    OK(clock_gettime(CLOCK_MONOTONIC, &before));
    OK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &between));
    OK(usleep(2000));
    OK(clock_gettime(CLOCK_MONOTONIC, &after));
    CHECK(nanoseconds(before) <= nanoseconds(between));
    CHECK(nanoseconds(between) + 2000000 <= nanoseconds(after));
    FAILS(clock_gettime(1000, &after), EINVAL);

    struct timeval now;
    struct tms used;
    time_t stored, returned = time(&stored);
    CHECK_EQ(stored, returned);
    OK(gettimeofday(&now, NULL));
    long ticks = times(&used);
    say("%ld %ld.%06ld %ld %ld", stored, now.tv_sec, now.tv_usec, ticks, used.tms_stime);
    return 0;
}
