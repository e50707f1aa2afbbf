// The environment and the inherited signal state are those of the native run, with nothing added.
#include "check.h"

int main(void) {
    // A hash, so that no value lands in a test log. The order is the launcher's to choose.
    unsigned long sum = 0;
    int count = 0;
    for (; environ[count]; count++) {
        unsigned long hash = 0;
        for (char *c = environ[count]; *c; c++) hash = hash * 131 + *c;
        sum += hash;
    }
    say("%d variables, %lx", count, sum);
    for (int number = 1; number <= SIGRTMAX; number++) {
        struct sigaction action = {};
        sigaction(number, NULL, &action);
        if (is_blocked(number)) say("%d is blocked", number);
        if (action.sa_handler == SIG_IGN) say("%d is ignored", number);
    }
    say("umask %o, personality %lx", umask(0), syscall(SYS_personality, 0xffffffff));
    return 0;
}
