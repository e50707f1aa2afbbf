// Discarded pages read as zeros or as their file, and what MADV_FREE left replays.
#include "check.h"

int main(void) {
    char *pages = memset(map_pages(3, RW), 'x', 3 * PAGE);
    OK(madvise(pages + PAGE, PAGE, MADV_DONTNEED));
    CHECK(pages[PAGE - 1] == 'x' && all_bytes_are(pages + PAGE, 0, PAGE) && pages[2 * PAGE] == 'x');
    OK(madvise(pages, PAGE, MADV_FREE));
    CHECK(pages[0] == 'x' || pages[0] == 0);
    unsigned char resident[2] = {0, 0x5a};
    OK(mincore(pages + 2 * PAGE, PAGE, resident));
    CHECK(resident[0] & 1 && resident[1] == 0x5a);

    int fd = create_file("file", 0);
    write_text(fd, "file");
    char *view = strcpy(map_file(fd, 1, RW, MAP_PRIVATE), "mine");
    OK(madvise(view, PAGE, MADV_DONTNEED));
    CHECK_STR(view, "file");

    char *shared = strcpy(map_shared_page(), "kept");
    OK(madvise(shared, PAGE, MADV_DONTNEED));
    CHECK_STR(shared, "kept");
    OK(madvise(shared, PAGE, MADV_REMOVE));
    CHECK_STR(shared, "");
    return passed();
}
