// Mappings are split, replaced and protected by the page, and bad requests get Linux's errors.
#include "faults.h"

enum { ANONYMOUS = MAP_PRIVATE | MAP_ANONYMOUS };

int main(void) {
    catch_faults();
    char *pages = memset(map_pages(4, RW), 'x', 4 * PAGE);
    OK(munmap(pages + PAGE, 1));
    CHECK_FAULTS(load(pages + 2 * PAGE - 1), SIGSEGV, SEGV_MAPERR);
    FAILS(mmap(pages, 2 * PAGE, RW, ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
    FAILS(msync(pages, 4 * PAGE, MS_ASYNC), ENOMEM);

    // mprotect changes the pages before a hole, then fails.
    FAILS(mprotect(pages, 4 * PAGE, PROT_READ), ENOMEM);
    CHECK_FAULTS(store(pages, 1), SIGSEGV, SEGV_ACCERR);
    store(pages + 2 * PAGE, 'y');

    CHECK_EQ(mmap(pages + PAGE, PAGE, RW, ANONYMOUS, -1, 0), pages + PAGE);
    OK(mmap(pages + 2 * PAGE, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0));
    CHECK(all_bytes_are(pages + PAGE, 0, 2 * PAGE) && all_bytes_are(pages + 3 * PAGE, 'x', PAGE));
    CHECK((long)OK(mmap(NULL, PAGE, RW, ANONYMOUS | MAP_32BIT, -1, 0)) < 1L << 31);

    FAILS(mmap(NULL, 0, RW, ANONYMOUS, -1, 0), EINVAL);
    FAILS(mmap(NULL, -PAGE, RW, ANONYMOUS, -1, 0), ENOMEM);
    FAILS(mmap(pages + 1, PAGE, RW, ANONYMOUS | MAP_FIXED, -1, 0), EINVAL);
    FAILS(mmap(NULL, PAGE, RW, MAP_PRIVATE, 999, 0), EBADF);
    FAILS(munmap(pages + 1, PAGE), EINVAL);
    return passed();
}
