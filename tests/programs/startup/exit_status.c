// Exit handlers run, buffered output is flushed, and the status is cut to eight bits.
// test-status: 42
#include "check.h"

static void farewell(void) { printf("and no newline"); }

int main(void) {
    atexit(farewell);
    printf("buffered, ");
    fputs("standard error\n", stderr);
    return 256 + 42;
}
