// The break grows, shrinks, comes back zeroed, and stays put when asked for too much.
#include "faults.h"

static char *set_break(char *address) { return (char *)syscall(SYS_brk, address); }

int main(void) {
    catch_faults();
    char *start = (char *)(((long)set_break(NULL) + PAGE - 1) & -PAGE), *end = start + 3 * PAGE + 5;
    CHECK_EQ(set_break(end), end);
    memset(start, 'x', 4 * PAGE);
    CHECK_FAULTS(load(start + 4 * PAGE), SIGSEGV, SEGV_MAPERR);
    CHECK_EQ(set_break(start + PAGE), start + PAGE);
    CHECK_FAULTS(load(start + PAGE), SIGSEGV, SEGV_MAPERR);
    CHECK_EQ(set_break(end), end);
    CHECK(all_bytes_are(start, 'x', PAGE) && all_bytes_are(start + PAGE, 0, 3 * PAGE));
    CHECK_EQ(set_break((char *)(1L << 47)), end);
    CHECK_EQ(set_break((char *)PAGE), end);
    return passed();
}
