// abort() runs the SIGABRT handler, then ends the run all the same.
// test-signal: SIGABRT
#include "check.h"

static HANDLER(announce) { say("handler"); }

int main(void) {
    on_signal(SIGABRT, announce, 0);
    abort();
}
