// Advice about fork moves and grows with its mapping.
#include "faults.h"

static char *advised_and_moved(int advice) {
    char *pages = map_pages(2, RW);
    OK(madvise(pages, PAGE, advice));
    return memset(OK(mremap(pages, PAGE, 2 * PAGE, MREMAP_MAYMOVE)), 'x', 2 * PAGE);
}

int main(void) {
    catch_faults();
    char *wiped = advised_and_moved(MADV_WIPEONFORK), *absent = advised_and_moved(MADV_DONTFORK);
    pid_t child = OK(fork());
    if (child == 0) {
        CHECK(all_bytes_are(wiped, 0, 2 * PAGE));
        CHECK_FAULTS(load(absent + PAGE), SIGSEGV, SEGV_MAPERR);
        _exit(0);
    }
    CHECK_EXITS(child, 0);
    return passed();
}
