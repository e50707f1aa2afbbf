// One read brings in more than any buffer of the recorder's would hold.
#include "check.h"

enum { PAGES = 6000 };

int main(void) {
    int fd = create_file("file", PAGES * PAGE);
    for (long page = 0; page < PAGES; page += 500) CHECK_EQ(pwrite(fd, &page, 8, page * PAGE), 8);
    char *buffer = memset(map_pages(PAGES, RW), 0xff, PAGES * PAGE);
    CHECK_EQ(read(fd, buffer, PAGES * PAGE), PAGES * PAGE);
    for (long page = 0; page < PAGES; page++)
        CHECK_EQ(*(long *)(buffer + page * PAGE), page % 500 ? 0 : page);
    return passed();
}
