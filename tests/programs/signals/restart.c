// With SA_RESTART the handler sees the call rewound, and the call then runs again.
#include "alarms.h"

extern char the_syscall[];
long raw_read(int fd, void *buffer, long size);
ASSEMBLY(raw_read, "xor %eax, %eax; the_syscall: syscall; ret");

static int ends[2];

static HANDLER(feed_third_time) {
    static int rewound;
    if (SAVED(RIP) != (long)the_syscall) return;
    CHECK(SAVED(RAX) == SYS_read && SAVED(RDI) == ends[0] && SAVED(RDX) == 8);
    if (++rewound == 3) write_text(ends[1], "fed");
}

int main(void) {
    char buffer[8] = "";
    OK(pipe(ends));
    start_alarms(feed_third_time, SA_RESTART);
    CHECK_EQ(raw_read(ends[0], buffer, 8), 3);
    stop_alarms();
    CHECK_STR(buffer, "fed");
    return passed();
}
