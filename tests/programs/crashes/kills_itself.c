// A program that sends itself SIGKILL is recorded up to that call.
// test-signal: SIGKILL
#include "check.h"

int main(void) {
    say("before");
    kill(getpid(), SIGKILL);
    return 0;
}
