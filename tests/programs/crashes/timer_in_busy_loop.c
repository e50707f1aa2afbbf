// A signal with no handler ends a loop that makes no system call.
// test-signal: SIGALRM
// test-chaos
#include "alarms.h"

int main(void) {
    say("before");
    set_alarm_us(2000);
    for (;;) {}
}
