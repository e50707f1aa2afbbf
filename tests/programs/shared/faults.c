// Shared memory faults exactly where it would natively: protected, truncated, and not once regrown.
#include "faults.h"

int main(void) {
    catch_faults();
    int fd = create_file("file", 2 * PAGE);
    char *view = map_file(fd, 2, RW, MAP_SHARED);
    store(view + PAGE, 'x');
    OK(mprotect(view, PAGE, PROT_READ));
    CHECK_EQ(load(view), 0);
    CHECK_FAULTS(store(view, 1), SIGSEGV, SEGV_ACCERR);
    OK(mprotect(view, PAGE, PROT_NONE));
    CHECK_FAULTS(load(view), SIGSEGV, SEGV_ACCERR);
    OK(ftruncate(fd, PAGE));
    CHECK_FAULTS(load(view + PAGE), SIGBUS, BUS_ADRERR);
    OK(ftruncate(fd, 2 * PAGE));
    CHECK_EQ(load(view + PAGE), 0);
    return passed();
}
