// mremap shrinks, grows in place, moves with the contents, and extends a file's mapping.
#include "faults.h"

int main(void) {
    catch_faults();
    char *pages = memset(map_pages(4, RW), 'x', 4 * PAGE);
    CHECK_EQ(mremap(pages, 3 * PAGE, PAGE, 0), pages);
    CHECK_EQ(mremap(pages, PAGE, 2 * PAGE, 0), pages);
    CHECK(all_bytes_are(pages + PAGE, 0, PAGE));
    FAILS(mremap(pages, 2 * PAGE, 8 * PAGE, 0), ENOMEM);

    char *moved = OK(mremap(pages, 2 * PAGE, 8 * PAGE, MREMAP_MAYMOVE));
    CHECK(all_bytes_are(moved, 'x', PAGE) && all_bytes_are(moved + PAGE, 0, 7 * PAGE));
    CHECK_FAULTS(load(pages), SIGSEGV, SEGV_MAPERR);
    FAILS(mremap(pages, PAGE, 2 * PAGE, MREMAP_MAYMOVE), EFAULT);

    int fd = create_file("file", 0);
    CHECK_EQ(pwrite(fd, "far", 3, 2 * PAGE), 3);
    char *view = map_file(fd, 1, PROT_READ, MAP_PRIVATE);
    char *grown = OK(mremap(view, PAGE, 3 * PAGE, MREMAP_MAYMOVE));
    CHECK_STR(grown + 2 * PAGE, "far");
    return passed();
}
