// MADV_DONTFORK and MADV_WIPEONFORK apply to the program's children, and only to them.
#include "faults.h"

int main(void) {
    catch_faults();
    char *absent = map_pages(3, RW), *wiped = absent + PAGE, *restored = wiped + PAGE;
    memset(absent, 'x', 3 * PAGE);
    OK(madvise(absent, PAGE, MADV_DONTFORK));
    OK(madvise(wiped, 2 * PAGE, MADV_WIPEONFORK));
    OK(madvise(restored, PAGE, MADV_KEEPONFORK));
    pid_t child = OK(fork());
    if (child == 0) {
        CHECK_FAULTS(load(absent), SIGSEGV, SEGV_MAPERR);
        CHECK(all_bytes_are(wiped, 0, PAGE) && all_bytes_are(restored, 'x', PAGE));
        _exit(7);
    }
    CHECK_EXITS(child, 7);
    CHECK(all_bytes_are(absent, 'x', 3 * PAGE));
    return passed();
}
